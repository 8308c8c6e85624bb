"""lissom profile, but for its page."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from lissom import workbench
from lissom.workbench.peaks import Bandwidth, Peaks
from lissom.workbench.profiling.data import Scaling
from support import model, random

TEXT = """(int64[6] ids) => (float[6,16] y) {
    [embed] e = Gather(table, ids)  [product] a = MatMul(e, w)  [relu] r = Relu(a)  [normalise] y = Softmax(r)
}"""


@pytest.fixture(autouse=True)
def saved_model(in_own_folder):
    onnx.save(model(TEXT, table=random(1000, 32), w=random(32, 16)), "m.onnx")


def profile(**options):
    return workbench.profile("m.onnx", runs=2, threads=1, **options)


def test_steps_have_their_nodes_and_costs():
    embed, product, normalise = profile().steps
    assert (product.nodes, product.node_operators) == (["product", "relu"], ["MatMul", "Relu"])
    assert (product.flops, product.integer) == (2 * 6 * 32 * 16, False)
    assert (product.bytes, product.weight_bytes) == (4 * (6 * 32 + 32 * 16 + 6 * 16), 4 * 32 * 16)
    assert embed.bytes == 8 * 6 + 2 * 4 * 6 * 32, "only the rows that it picks"
    assert (normalise.flops, normalise.limit) == (0, "memory")


def test_least_time_follows_from_the_peaks():
    onnx.save(
        model(
            "(uint8[256,256] x) => (int32[256,256] y) { y = MatMulInteger(x, w) }",
            w=np.ones((256, 256), np.int8),
        ),
        "m.onnx",
    )
    report = profile()
    (step,), peaks = report.steps, report.peaks
    assert step.integer and step.flops == 2 * 256**3
    allowed = max(step.flops / peaks.integer_operations, step.bytes / peaks.bandwidth(step.bytes))
    assert step.least_seconds == pytest.approx(min(step.seconds, allowed))


def test_bandwidth_between_blocks():
    peaks = Peaks(1, 1, [Bandwidth(100, 400), Bandwidth(400, 100)])
    assert [peaks.bandwidth(size) for size in (0, 200, 999)] == pytest.approx([400, 200, 100])


def test_kernels_of_one_node_are_one_step():
    onnx.save(model("(float[4] a, float[4] b) => (float[8] y) { [join] y = Concat<axis=0>(a, b) }"), "m.onnx")
    (step,) = profile().steps
    assert (step.nodes, step.bytes, step.seconds) == (["join"], 64, sum(step.parts))


def test_scaling_names_the_long_step_that_is_not_split(command):
    text = """(float[512,512] x) => (y) {
        [product] a = MatMul(x, w)  flat = Reshape(a, row)  [running] y = CumSum(flat, zero) }"""
    onnx.save(model(text, w=random(512, 512), row=np.array([-1]), zero=np.array(0)), "m.onnx")
    report = workbench.profile("m.onnx", runs=2, threads=3)
    product, running = report.steps
    assert product.tasks >= 3 and product.serial_seconds < product.seconds
    assert (running.tasks, running.serial_seconds) == (1, running.seconds)
    serial = (product.serial_seconds + running.seconds) / (product.seconds + running.seconds)
    assert report.scaling == Scaling(pytest.approx(serial), 1, running.index)
    assert "fewest tasks in a long step: 1, in step 1 (CumSum)" in command("lissom profile m.onnx -n 1 -t 3")
    assert profile().scaling is None


def test_scaling_leaves_out_short_steps_and_providers():
    def step(index, seconds, tasks, provider=""):
        serial = seconds if tasks == 1 else 0
        return replace(
            any_step, index=index, seconds=seconds, serial_seconds=serial, tasks=tasks, provider=provider
        )

    any_step = profile().steps[0]
    steps = [step(0, 0.005, 1), step(1, 0.1, 4), step(2, 0.2, 4), step(3, 0.695, 64), step(4, 9, 1, "GPU")]
    assert Scaling.of(steps) == Scaling(pytest.approx(0.005), 4, 2)
    assert Scaling.of([step(0, 1e-6, 1)]) == Scaling(1, None, None)
    assert Scaling.of([]) == Scaling(0, None, None)


def test_trace():
    profile(trace="trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    (run,), steps = ([e for e in events if e.get("cat") == category] for category in ("run", "step"))
    assert [step["args"]["nodes"] for step in steps] == [["embed"], ["product", "relu"], ["normalise"]]
    spans = [(round(1e3 * step["ts"]), round(1e3 * (step["ts"] + step["dur"]))) for step in steps]
    assert all(a[1] <= b[0] for a, b in pairwise(spans)) and spans[-1][1] <= round(1e3 * run["dur"])
    assert {event["name"] for event in events if event["ph"] == "C"} == {"GFLOP/s", "GB/s"}


def test_command(command):
    report = json.loads(command("lissom profile m.onnx -n 1 -t 1 --json --html page.html"))
    assert [step["operator"] for step in report["steps"]] == ["Gather", "FusedMatMul", "Softmax"]
    assert Path("page.html").read_text().startswith("<!doctype html>")
    for option in ("--html", "--trace"):
        assert "will not write over" in command(f"lissom profile m.onnx {option} m.onnx", status=1)


def test_names_stay_text_in_the_files():
    name = '</script><!--"\\$data\u2028\n'
    graph = onnx.load("m.onnx")
    graph.graph.node[0].name = name
    onnx.save(graph, "m.onnx")
    profile(trace="trace.json", html="page.html")
    assert [name] in [
        e["args"].get("nodes") for e in json.loads(Path("trace.json").read_text())["traceEvents"]
    ]
    data = Path("page.html").read_text("utf-8").split('type="application/json">')[1].split("<")[0]
    assert json.loads(data)["steps"][0]["nodes"] == [name]


def test_node_that_a_rewrite_adds_is_named():
    text = """(float[2,64] x) => (float[2,8] y) {
        w = DequantizeLinear<axis=0, block_size=32>(q, s)  [layer] y = MatMul(x, w)
    }"""
    onnx.save(model(text, q=np.ones((64, 8), ml_dtypes.int4), s=random(2, 8)), "m.onnx")
    assert [(step.operator, step.nodes) for step in profile().steps] == [("MatMulNBits", ["layer"])]
    assert [value.value for value in workbench.diff("m.onnx").values] == ["y"]
