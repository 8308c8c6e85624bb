"""onnxruntime-genai, greedily: FOLDER"""

import json
import sys

import onnxruntime_genai as genai

model = genai.Model(sys.argv[1])
tokenizer = genai.Tokenizer(model)
prompt = tokenizer.encode(
    "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
)
settings = genai.GeneratorParams(model)
settings.set_search_options(max_length=len(prompt) + 16)
generator = genai.Generator(model, settings)
generator.append_tokens(prompt)
while not generator.is_done():
    generator.generate_next_token()
print(json.dumps(tokenizer.decode(generator.get_sequence(0)[len(prompt) :])))
