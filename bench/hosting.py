"""What hosting costs: python -m bench.hosting [--gpu NAME] [CASE...]

A plug-in in Lissom against a peer with the same settings: OpenVINO's against OpenVINO's own Python API, or
with --gpu, WebGPU's against the same plug-in in ONNX Runtime. Each side has a process of its own, since a
plug-in serves one host, and they take turns.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import lissom
from bench import answers, plugins, tables
from bench.corpus import CASES, Case
from bench.engines import ENGINES, Run, import_onnxruntime

_THREADS, _TURNS, _SECONDS_A_TURN = 1, 10, 0.1
_MOST_RATIO = 1.1
_WEBGPU = "WebGpuExecutionProvider"

Load = Callable[[Path], Run]


@dataclass(frozen=True)
class Pairing:
    topic: str
    hosted: Load
    peer: Load
    peer_title: str
    packages: tuple[str, ...]
    cases: tuple[str, ...]


def _openvino_in_lissom(model: Path) -> Run:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(_THREADS),
    }
    options = {"load_config": json.dumps({"CPU": settings})}
    session = lissom.InferenceSession(model, providers=[("openvino", options)])
    return lambda feeds: session.run(None, feeds)


def _openvino_alone(model: Path) -> Run:
    return ENGINES["openvino"]()(model, _THREADS)


def _webgpu_device(host: Any) -> Any:
    library = next((plugins.packages() / "onnxruntime_ep_webgpu").glob("*onnxruntime_providers_webgpu*"))
    host.register_execution_provider_library(_WEBGPU, str(library))
    devices = [each for each in host.get_ep_devices() if each.ep_name == _WEBGPU]
    return devices[0] if devices else sys.exit("WebGPU finds no GPU")


def _webgpu_in(host: Any, model: Path) -> Run:
    options = host.SessionOptions()
    options.intra_op_num_threads = _THREADS
    options.add_provider_for_devices([_webgpu_device(host)], {})
    session = host.InferenceSession(model, options)
    return lambda feeds: session.run(None, feeds)


def _webgpu_in_lissom(model: Path) -> Run:
    return _webgpu_in(lissom, model)


def _webgpu_in_onnxruntime(model: Path) -> Run:
    return _webgpu_in(import_onnxruntime(), model)


_COMMON_CASES = "minilm-16", "minilm-256", "mobilenet-v2", "ocr-read"
GPU_CASES = *_COMMON_CASES, "ocr-detect", "resnet50", "whisper-encoder", "yolo11n"
_ON_CPU = Pairing(
    "hosting", _openvino_in_lissom, _openvino_alone, "OpenVINO's API", ("openvino",), _COMMON_CASES
)
_ON_GPU = Pairing(
    "hosting-gpu",
    _webgpu_in_lissom,
    _webgpu_in_onnxruntime,
    "in ONNX Runtime",
    ("onnxruntime", "onnxruntime-ep-webgpu"),
    GPU_CASES,
)


def _serve(load: Load, name: str, turns: Connection) -> None:
    run, feeds = load(CASES[name].model), CASES[name].feeds()
    turns.send(run(feeds))
    while turns.recv():
        times: list[float] = []
        while sum(times) < _SECONDS_A_TURN:
            started = time.perf_counter()
            run(feeds)
            times.append(time.perf_counter() - started)
        turns.send(min(times))


def _compare(pairing: Pairing, case: Case) -> tuple[float, float]:
    context = multiprocessing.get_context("spawn")
    sides = []
    for load in pairing.hosted, pairing.peer:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(load, case.name, theirs), daemon=True).start()
        theirs.close()
        sides.append(ours)
    outputs, _ = (side.recv() for side in sides)
    if fault := answers.judge(case)(outputs):
        sys.exit(f"{case.name} is wrong in Lissom: {fault}")
    times: list[list[float]] = [[], []]
    for _ in range(_TURNS):
        for side, own in zip(sides, times, strict=True):
            side.send(True)
            own.append(side.recv())
    for side in sides:
        side.send(False)
    return statistics.median(times[0]), statistics.median(times[1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.hosting", description="What hosting costs.")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--gpu", metavar="NAME", help="measure WebGPU on the GPU, which has this name")
    asked = parser.parse_args()
    pairing = _ON_GPU if asked.gpu else _ON_CPU
    if asked.gpu:
        sys.path.append(str(plugins.packages()))  # for the plug-in's version
    else:
        os.environ |= plugins.OPENVINO_ON_ANY_CPU | {"LISSOM_PROVIDER_PATH": str(plugins.packages())}
    rows = [["case", "in Lissom, ms", f"{pairing.peer_title}, ms", "ratio"]]
    worst = 0.0
    for name in asked.cases or pairing.cases:
        hosted, own = _compare(pairing, CASES[name].build())
        worst = max(worst, hosted / own)
        rows.append([name, f"{hosted * 1e3:.2f}", f"{own * 1e3:.2f}", f"{hosted / own:.2f}"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(tables.markdown(rows))
    if not asked.cases:
        table = tables.measured_here(rows, pairing.packages)
        if asked.gpu:
            variant = "-".join(re.findall(r"\w+", asked.gpu.lower()))
            table = replace(table, variant=variant, machine=f"{asked.gpu}, with {table.machine}")
        tables.save(pairing.topic, table)
    sys.exit(f"hosting costs more than {_MOST_RATIO - 1:.0%}" if worst > _MOST_RATIO else 0)


if __name__ == "__main__":
    main()
