"""What threads cost and give."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx

from bench.inputs import Feeds, noise, sentence
from bench.soak.process import Engine, Figure, Probe
from bench.soak.requests import SERVICES


def _small_model(nodes: str, w: np.ndarray) -> bytes:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (float[N,C,H,W] x) => (y) {{ {nodes} }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return bytes(model.SerializeToString())


def _best_time(session: Any, feeds: Feeds, runs: int = 30) -> float:
    def once() -> float:
        started = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - started

    return min(once() for _ in range(runs))


def politeness(engine: Engine) -> list[Figure]:
    """Ten GEMMs and activations, with as many rows as take the engine a millisecond on one thread."""
    layers = " ".join(f"p{i} = MatMul({f't{i - 1}' if i else 'x'}, w)  t{i} = Tanh(p{i})" for i in range(10))
    model = _small_model(f"{layers}  y = Identity(t9)", noise(256, 256) / 16)
    rows = round(64e-3 / _best_time(engine.load(model), {"x": noise(1, 1, 64, 256)}))
    feeds = {"x": noise(1, 1, rows, 256)}

    def cpu_time(threads: int) -> float:
        session = engine.load(model, threads)
        session.run(None, feeds)
        started = time.process_time()
        for _ in range(60):
            session.run(None, feeds)
            time.sleep(1 / 30)
        return time.process_time() - started

    alone, pooled = np.median([(cpu_time(1), cpu_time(0)) for _ in range(3)], axis=0)
    return [Figure("a 1 ms model, 30 times a second: CPU time / that on one thread", pooled / alone, 1.5)]


def callers(engine: Engine) -> list[Figure]:
    session = engine.load(SERVICES["minilm"].model, threads=0)
    requests = [sentence(4 + i * 7 % 60) for i in range(300)]
    serial = {len(feeds["input_ids"][0]): session.run(None, feeds)[0] for feeds in requests[:60]}
    milliseconds, changed = np.inf, 0
    with ThreadPoolExecutor(16) as pool:
        for _ in range(3):
            started = time.perf_counter()
            answers = list(pool.map(lambda feeds: session.run(None, feeds)[0], requests))
            milliseconds = min(milliseconds, (time.perf_counter() - started) * 1e3 / len(requests))
            changed += sum(not np.array_equal(answer, serial[answer.shape[1]]) for answer in answers)
    return [
        Figure("minilm from sixteen threads: ms a request", milliseconds),
        Figure("of those 900 answers, unlike the serial ones", changed, 0),
    ]


def cancelling(engine: Engine) -> list[Figure]:
    session = engine.load(_small_model("y = MatMul(x, w)", noise(4096, 4096)))
    options, feeds, delay = engine.api.RunOptions(), {"x": noise(1, 1, 8192, 4096)}, 0.3
    threading.Timer(delay, setattr, [options, "terminate", True]).start()
    started = time.perf_counter()
    with contextlib.suppress(Exception):
        session.run(None, feeds, options)
    return [
        Figure(
            "ms from `terminate` to the end of one long GEMM",
            (time.perf_counter() - started - delay) * 1e3,
            200,
        )
    ]


def subnormals(engine: Engine) -> list[Figure]:
    """With the entry that flushes them. Without it, their cost is the processor's."""
    options = engine.api.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    figures = []
    for name, nodes, x, w in [
        ("GEMM", "y = MatMul(x, w)", noise(1, 1, 128, 512), noise(512, 512)),
        ("GEMM of one row", "y = MatMul(x, w)", noise(1, 1, 1, 512), noise(512, 256)),
        ("convolution", "y = Conv(x, w)", noise(1, 64, 56, 56), noise(64, 64, 3, 3)),
        ("depthwise convolution", "y = Conv <group = 64> (x, w)", noise(1, 64, 56, 56), noise(64, 1, 5, 5)),
    ]:
        models = [_small_model(nodes, each) for each in (w, np.where(w > 0, w, np.float32(1e-40)))]
        pair = [
            engine.api.InferenceSession(each, options, providers=["CPUExecutionProvider"]) for each in models
        ]
        normal, tiny = np.min([[_best_time(each, {"x": x}) for each in pair] for _ in range(10)], axis=0)
        figures.append(
            Figure(f"{name}: time with half the weights subnormal and flushed / without", tiny / normal, 1.1)
        )
    return figures


PROBES: list[Probe] = [politeness, callers, cancelling, subnormals]
