"""python run_genai.py FOLDER PLUG_IN: prints what onnxruntime-genai writes on WebGPU, greedily, as JSON."""

import json
import sys

import onnxruntime_genai as genai


def generated(folder, captures):
    config = genai.Config(folder)
    config.set_provider_option("webgpu", "enableGraphCapture", str(int(captures)))
    config.set_provider_option("webgpu", "validationMode", "basic")
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)
    prompt = tokenizer.encode("One, two, three,")
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=len(prompt) + 4)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return tokenizer.decode(generator.get_sequence(0)[len(prompt) :])


if __name__ == "__main__":
    genai.register_execution_provider_library("WebGpuExecutionProvider", sys.argv[2])
    print(json.dumps({"plain": generated(sys.argv[1], False), "captured": generated(sys.argv[1], True)}))
