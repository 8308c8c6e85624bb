"""`lissom quantize` on small models. ONNX Runtime must run each result, and agree."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lissom
from bench.answers import relative_error
from lissom import workbench
from lissom.quantizers import rounding
from lissom.workbench import models
from lissom.workbench.quantization import ranges
from support import model, random


def weights(**shapes):
    return {name: random(*shape, seed=i) / 4 for i, (name, shape) in enumerate(shapes.items())}


def convolutional(opset):
    text = """(float[N,3,16,16] x) => (float[N,10] y) {
        [stem] a = Conv<pads=[1,1,1,1]>(x, w1)  n = BatchNormalization(a, b1, b1, b1, variance)  b = Relu(n)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        [depthwise] c = Conv<pads=[1,1,1,1], group=16>(p, w2, b1)  d = Clip(c, zero, six)
        [pointwise] e = Conv(d, w3)  f = Add(e, p)  g = Relu(f)
        [gated] h = Conv(g, w3, b1)  gate = Sigmoid(h)  i = Mul(h, gate)
        k = GlobalAveragePool(i)  l = Flatten(k)  [head] y = Gemm<transB=1>(l, w4, b4)
    }"""
    constants = weights(
        w1=(16, 3, 3, 3), w2=(16, 1, 3, 3), w3=(16, 16, 1, 1), w4=(10, 16), b1=(16,), b4=(10,)
    )
    constants |= {"variance": np.full(16, 0.1, np.float32), "zero": np.float32(0), "six": np.float32(6)}
    return model(text, opset, **constants), lambda seed: {"x": random(4, 3, 16, 16, seed=seed)}


def transformer(opset):
    text = """(int64[N,T] ids) => (float[N,T,300] y) {
        [embed] x = Gather(table, ids)  [query] q = MatMul(x, wq)  [key] k = MatMul(x, wk)
        turned = Transpose<perm=[0,2,1]>(k)  s = MatMul(q, turned)  t = Div(s, eight)  p = Softmax<axis=2>(t)
        attended = MatMul(p, x)  a = Add(attended, x)
        square = Mul(a, a)  mean = ReduceMean<axes=[2]>(square)  safe = Add(mean, tiny)  root = Sqrt(safe)
        b = Div(a, root)  [up] c = MatMul(b, wu)  d = Add(c, bu)  e = Relu(d)  [down] f = MatMul(e, wd)
        tied = Transpose(table)  [unembed] y = MatMul(f, tied)
    }"""
    constants = weights(table=(300, 64), wq=(64, 64), wk=(64, 64), wu=(64, 75), bu=(75,), wd=(75, 64))
    graph = model(text, opset, **constants, eight=np.float32(8), tiny=np.float32(1e-12))
    return graph, lambda seed: {"ids": random(4, 9, dtype=np.int64, low=0, high=300, seed=seed)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(build, opset=17):
    graph, feeds = build(opset)
    graph.ir_version = 8
    onnx.save(graph, "m.onnx")
    return feeds


def written():
    onnx.checker.check_model("q.onnx", full_check=True)
    return list(models.nodes(onnx.load("q.onnx").graph))


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("build", "method", "quantized", "error", "shrinks"),
    [
        (transformer, "dynamic", {"MatMul": 5, "Gather": 1}, 0.03, 2),
        (transformer, "static", {"MatMul": 5, "Gather": 1}, 0.04, 2),
        (transformer, "int4", {"MatMul": 5, "Gather": 1}, 0.15, 2.5),
        (transformer, "float16", {"MatMul": 7, "Gather": 1}, 0.002, 1.2),
        (convolutional, "dynamic", {"Gemm": 1}, 0.02, 0),
        (convolutional, "static", {"Conv": 4, "Gemm": 1}, 0.02, 0),
        (convolutional, "int4", {"Gemm": 1}, 0.1, 0),
        (convolutional, "float16", {"Conv": 4, "Gemm": 1}, 0.002, 0),
    ],
)
def test_method(build, method, quantized, error, shrinks, opset):
    feeds = saved(build, opset)
    calibration = map(feeds, range(8)) if method == "static" else None
    report = workbench.quantize(
        "m.onnx", "q.onnx", method=method, calibration=calibration, reduce_range=True, check=False
    )
    assert written() and quantized.items() <= report.quantized.items()
    assert (
        report.bytes_after == os.path.getsize("q.onnx") and report.bytes_before > shrinks * report.bytes_after
    )
    (expected,) = lissom.InferenceSession("m.onnx").run(None, feeds(9))
    for runtime in (lissom, onnxruntime):
        (actual,) = runtime.InferenceSession("q.onnx").run(None, feeds(9))
        assert actual.dtype == np.float32 and 0 < relative_error(actual, expected) < error


def test_static_convolutions_run_in_integers_on_both_runtimes():
    feeds = saved(convolutional)
    workbench.quantize("m.onnx", "q.onnx", calibration=feeds(0), check=False)
    assert not {"Relu", "Clip", "BatchNormalization"} & {node.op_type for node in written()}
    assert not {"Conv", "FusedConv"} & set(lissom.InferenceSession("q.onnx").operators())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "theirs.onnx"
    onnxruntime.InferenceSession("q.onnx", options)
    assert Counter(node.op_type for node in onnx.load("theirs.onnx").graph.node)["QLinearConv"] == 4


@pytest.mark.parametrize("method", ["dynamic", "static", "int4", "float16"])
def test_kept_nodes_read_and_write_float32(method):
    feeds = saved(transformer)
    calibration = feeds(0) if method == "static" else None
    report = workbench.quantize(
        "m.onnx", "q.onnx", method=method, calibration=calibration, keep=["key", "u*", "Gather"], check=False
    )
    assert report.left == {"MatMul": 3} and "Gather" not in report.quantized
    nodes = {node.name: (node.op_type, *node.input, *node.output) for node in written()}
    assert (nodes["key"], nodes["up"]) == (("MatMul", "x", "wk", "k"), ("MatMul", "b", "wu", "c"))


def test_products_in_branches():
    text = """(float[N,64] x, bool c) => (float[N,64] y) {
        y = If(c) <then_branch = t () => (float[N,64] a) { a = MatMul(x, w) },
                   else_branch = e () => (float[N,64] b) { n = MatMul(x, w)  b = Neg(n) }>
    }"""
    saved(lambda opset: (model(text, opset, w=random(64, 64)), None))
    for method in ("dynamic", "int4", "float16"):
        report = workbench.quantize("m.onnx", "q.onnx", method=method, reduce_range=True, check=False)
        assert (
            written() and report.quantized["MatMul"] == 2 and report.bytes_after < 0.6 * report.bytes_before
        )
        for c in (True, False):
            feeds = {"x": random(2, 64), "c": np.array(c)}
            outputs = (onnxruntime.InferenceSession(f).run(None, feeds)[0] for f in ("q.onnx", "m.onnx"))
            assert relative_error(*outputs) < 0.1


def test_a_dead_channel_keeps_its_bias():
    w = random(4, 3, 1, 1) * np.array([1, 1e-12, 0, 1], np.float32)[:, None, None, None]
    text = "(float[N,3,4,4] x) => (float[N,4,4,4] y) { y = Conv(x, w, b) }"
    saved(lambda opset: (model(text, opset, w=w, b=np.float32([0, 3, -2, 1])), None))
    report = workbench.quantize("m.onnx", "q.onnx", calibration={"x": random(8, 3, 4, 4)})
    assert report.on_calibration_data and report.samples == 8 and report.agreement[0].relative_error < 0.01


def test_every_form_of_calibration_data_gives_the_same_model():
    feeds = saved(convolutional)(0)
    Path("folder").mkdir()
    for i, image in enumerate(feeds["x"]):
        np.save(f"folder/{i}.npy", image[None])
    np.savez("all.npz", **feeds)
    pq.write_table(pa.table({"x": feeds["x"].reshape(4, -1).tolist()}), "all.parquet")
    results = set()
    for data in (feeds, iter([feeds]), "folder", ["all.npz"], Path("all.parquet")):
        assert workbench.quantize("m.onnx", "q.onnx", calibration=data, check=False).samples == 4
        results.add(Path("q.onnx").read_bytes())
    assert len(results) == 1
    assert workbench.quantize("m.onnx", "q.onnx", calibration="folder", samples=3, check=False).samples == 3


def test_clipping_lowers_the_error_of_a_long_tail():
    values = np.random.default_rng(0).laplace(size=100_000).astype(np.float32)
    statistics = ranges.Statistics(None)
    statistics.add(values)

    def error(scale, zero):
        return relative_error(((np.rint(values / scale) + zero).clip(0, 255) - zero) * scale, values)

    assert error(*statistics.grid(clip=True)) < error(*statistics.grid(clip=False)) < 0.03


def test_four_bits_beat_the_plain_range():
    blocks = np.random.default_rng(0).standard_normal((3000, 32), np.float32)
    blocks[:3] = np.array([[0], [2], [-1e-30]])
    codes, scales, zeros = rounding.blockwise(blocks, 32, rounding.best_four_bits)
    ours = (codes[:, 0].astype(np.float32) - zeros) * scales
    step = np.ptp(blocks[3:], axis=1, keepdims=True) / 15
    assert codes.max() == 15 >= zeros.max() and np.allclose(ours[:3], blocks[:3])
    assert relative_error(ours, blocks) < 0.96 * relative_error(np.rint(blocks[3:] / step) * step, blocks[3:])


def with_an_outlier(nodes="y = Identity(p)", output="float[N,64] y"):
    """One activation that counts for nothing takes all the range of the others."""
    w, x = random(64, 64), random(40, 64)
    w[0], x[:, 0] = 0, 1e4
    onnx.save(model(f"(float[N,64] x) => ({output}) {{ p = MatMul(x, w)  {nodes} }}", 17, w=w), "m.onnx")
    np.savez("real.npz", x=x)


@pytest.mark.parametrize(
    ("nodes", "output", "cause"),
    [
        ("y = Identity(p)", "float[N,64] y", "too large, at 1 against 0.25"),
        (
            "i = ArgMax<axis=1>(p)  far = Constant<value_int=9000>()  y = Add(i, far)",
            "int64[N,1] y",
            "too large",
        ),
        ("i = ArgMax<axis=1>(p)  y = Cast<to=8>(i)", "string[N,1] y", "too large"),
        ("y = NonZero(p)", "int64[2,K] y", "another shape"),
    ],
)
def test_a_ruined_model_is_not_written(command, nodes, output, cause):
    with_an_outlier(nodes, output)
    assert cause in command("lissom quantize m.onnx real.npz -o q.onnx", 3)
    assert not Path("q.onnx").exists()
    assert "saved to" in command("lissom quantize m.onnx real.npz -o q.onnx --max-error inf")


def test_command(command):
    np.savez("real.npz", **saved(transformer)(0))
    text = command("lissom quantize m.onnx -o q.onnx --keep down")
    assert all(part in text for part in ("4 MatMul", "left in float32: 1 MatMul", "time", "made-up inputs"))
    before = Path("q.onnx").read_bytes()
    report = json.loads(
        command("lissom quantize m.onnx real.npz -o q.onnx -m int4 --max-error 0.01 --json", 3)
    )
    assert (report["acceptable"], report["output"], report["made_up"]) == (False, None, [])
    assert report["agreement"][0]["relative_error"] > 0.01 and report["seconds_after"] > 0
    assert Path("q.onnx").read_bytes() == before and len(os.listdir()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o m.onnx", "will not write over the input"),
        ("-o good.npy -c good.npy", "will not write over the input"),
        ("-o q.onnx -m static", "needs calibration data"),
        ("-o q.onnx -m int4 -c good.npy", "no use for calibration data"),
        ("-o q.onnx -m int4 --block-size 24", "the block size is one of"),
        ("-o q.onnx --keep nothing", "matches 'nothing'"),
        ("-o q.onnx --keep head", "convolutions need 'static' or 'float16'"),
        ("-o q.onnx -c none.npy", "cannot read none.npy"),
        ("-o q.onnx -c m.onnx", "is not a .parquet, .npz or .npy file"),
        ("-o q.onnx -c empty.npy", "the calibration data is empty"),
        ("-o q.onnx -c good.npy -c small.npy", "calibration sample 4 cannot be run"),
        ("-o q.onnx -c nan.npy", "gives the tensor 'x' a NaN"),
    ],
)
def test_bad_arguments(command, arguments, message):
    x = saved(convolutional)(0)["x"]
    for name, array in {"good": x, "empty": x[:0], "small": x[..., :4], "nan": x * np.nan}.items():
        np.save(f"{name}.npy", array)
    assert message in command(f"lissom quantize m.onnx {arguments}", status=1)
    assert len(os.listdir()) == 5
