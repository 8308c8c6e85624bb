"""Serves the requests of drivers.py with onnxruntime-genai: FOLDER THREADS CAPACITY"""

import json
import sys
import time

import numpy as np
import onnxruntime_genai as genai

folder, threads, capacity = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
model = generator = None
print(0, flush=True)
for line in sys.stdin:
    request, _, argument = line.strip().partition(" ")
    seconds = 0.0
    if request == "begin":
        if model is None:
            config = genai.Config(folder)
            options = {"session_options": {"intra_op_num_threads": threads}}
            config.overlay(json.dumps({"model": {"decoder": options}}))
            model = genai.Model(config)
        settings = genai.GeneratorParams(model)
        settings.set_search_options(max_length=capacity)
        generator = None  # frees its cache before the next is made
        generator = genai.Generator(model, settings)
    elif request == "append" and generator:
        batch, *tokens = map(int, argument.split())
        batches = np.array(tokens, np.int32).reshape(-1, batch)
        started = time.perf_counter()
        for each in batches:
            generator.append_tokens(each)
        seconds = time.perf_counter() - started
    elif request == "logits" and generator:
        generator.get_logits().astype(np.float32).tofile(argument)
    else:
        sys.exit(f"unexpected request: {request}")
    print(seconds, flush=True)
