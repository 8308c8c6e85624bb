"""sherpa-onnx streams five seconds of noise, and reports the time for each: FOLDER"""

import sys
import time

import numpy as np
import sherpa_onnx

RATE, SECONDS = 16000, 5

folder = sys.argv[1]
recogniser = sherpa_onnx.OnlineRecognizer.from_transducer(
    tokens=f"{folder}/tokens.txt",
    encoder=f"{folder}/encoder.int8.onnx",
    decoder=f"{folder}/decoder.onnx",
    joiner=f"{folder}/joiner.int8.onnx",
    num_threads=1,
)
samples = np.random.default_rng(0).standard_normal(RATE * SECONDS, np.float32) / 10
for _ in sys.stdin:
    started = time.perf_counter()
    stream = recogniser.create_stream()
    for piece in np.split(samples, 10 * SECONDS):
        stream.accept_waveform(RATE, piece)
        while recogniser.is_ready(stream):
            recogniser.decode_stream(stream)
    print((time.perf_counter() - started) / SECONDS, flush=True)
