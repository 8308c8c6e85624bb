"""onnxruntime-genai continues a prompt, and reports the time for each new token: FOLDER"""

import json
import sys
import time

import onnxruntime_genai as genai

TOKENS = 64

config = genai.Config(sys.argv[1])
config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
model = genai.Model(config)
prompt = genai.Tokenizer(model).encode(
    "<|im_start|>user\nTell a long story.<|im_end|>\n<|im_start|>assistant\n"
)
for _ in sys.stdin:
    settings = genai.GeneratorParams(model)
    settings.set_search_options(min_length=len(prompt) + TOKENS + 1, max_length=512)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    generator.generate_next_token()
    started = time.perf_counter()
    for _ in range(TOKENS):
        generator.generate_next_token()
    print((time.perf_counter() - started) / TOKENS, flush=True)
