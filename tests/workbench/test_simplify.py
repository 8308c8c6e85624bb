"""`lissom simplify`: each rule and its near misses, random graphs, and the command."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
from graphs.oracle import Oracle
from graphs.test_random_graphs import build
from lissom import workbench
from lissom.workbench import models
from support import assert_same, load, model, random
from support.oracles import run_onnxruntime


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, opset=17, **constants):
    graph = model(text, opset, **constants)
    graph.ir_version = 10
    onnx.save(graph, "m.onnx")
    return graph


def operators(path="out.onnx"):
    return " ".join(node.op_type for node in models.nodes(onnx.load(path).graph))


def ints(**lists):
    return {name: np.array(values, np.int64) for name, values in lists.items()}


W, B = random(4, 3, 3, 3), random(4, seed=1)
CONSTANTS = {
    "w": W,
    "b": B,
    "each": random(4, 1, 1, seed=2),
    "columns": random(4, seed=3),
    "variance": B * B + 1,
}
CONSTANTS |= {"up": random(3, 4, 2, 2), "grouped": random(3, 2, 2, 2), "six": random(1, 6, 1, 1, seed=4)}
CONSTANTS |= {
    "matrix": random(6, 4),
    "turned": random(4, 6),
    "rows": random(2, 1),
    "large": random(4, 3, 5, 5),
}
CONSTANTS |= {"zero": np.float32(0), "two": np.float32(2), "yes": np.array(True), "no": np.array(False)}
CONSTANTS |= ints(around=[0, 0, 1, 2, 0, 0, 0, 1], deeper=[0, 0, 0, 0, 1, 0, 0, 0], nothing=[0] * 8)
CONSTANTS |= ints(i0=[0], i1=[1], i2=[2], i3=[3], i6=[6], back=[-1], end=[2**62], start=[-(2**62)])
CONSTANTS |= ints(flat=[-1, 6], own=[0, -1])
IMAGE, ROWS, CUBE = "float[N,3,6,6]", "float[N,6]", "float[N,M,6]"

RULES = [
    (IMAGE, "c = Conv(x, w)  y = Add(each, c)", "Conv"),
    (IMAGE, "c = Conv(x, w, b)  d = Mul(c, each)  e = Sub(d, two)  y = Div(e, two)", "Conv"),
    (IMAGE, "c = Conv(x, w, b)  y = BatchNormalization(c, columns, b, columns, variance)", "Conv"),
    (IMAGE, "c = ConvTranspose(x, up)  y = BatchNormalization(c, b, b, b, variance)", "ConvTranspose"),
    (IMAGE, "c = ConvTranspose<group=3>(x, grouped)  d = Mul(c, six)  y = Add(d, six)", "ConvTranspose"),
    (IMAGE, "c = Conv(x, w)  y = Add(c, columns)", "Conv Add"),
    (IMAGE, "c = Conv(x, w)  y = Sub(each, c)", "Conv Sub"),
    (IMAGE, "c = Conv(x, w)  y = Div(c, zero)", "Conv Div"),
    (IMAGE, "c = Conv(x, w)  d = Mul(c, each)  y = Add(c, d)", "Conv Mul Add"),
    (
        IMAGE,
        "c = Conv(x, large)  d = Mul(c, each)  e = Conv(x, large, b)  y = Add(d, e)",
        "Conv Mul Conv Add",
    ),
    (IMAGE, "p = Pad(x, around)  y = Conv<pads=[1,0,1,1]>(p, w)", "Conv"),
    (IMAGE, "p = Pad(x, around, two)  y = Conv(p, w)", "Pad Conv"),
    (IMAGE, 'p = Pad<mode="edge">(x, around)  y = Conv(p, w)', "Pad Conv"),
    (IMAGE, 'p = Pad(x, around)  y = Conv<auto_pad="SAME_UPPER">(p, w)', "Pad Conv"),
    (IMAGE, "p = Pad(x, deeper)  y = Conv(p, w)", "Pad Conv"),
    (ROWS, "p = MatMul(x, matrix)  q = Add(p, b)  y = Mul(q, columns)", "Gemm"),
    (
        ROWS,
        "p = Gemm<transB=1, alpha=3.0>(x, turned, b)  y = BatchNormalization(p, b, b, b, variance)",
        "Gemm",
    ),
    (ROWS, "p = Gemm<beta=2.0>(x, matrix, b)  y = Add(p, b)", "Gemm Add"),
    ("float[2,6]", "p = Gemm(x, matrix, rows)  y = Mul(p, columns)", "Gemm Mul"),
    (CUBE, "p = MatMul(x, matrix)  q = Mul(p, columns)  y = Add(q, b)", "MatMul Add"),
    (IMAGE, "a = Add(zero, x)  c = Sub(a, zero)  d = Dropout(c)  e = Pad(d, nothing)  y = Neg(e)", "Neg"),
    (ROWS, "a = Dropout(x, zero, yes)  y = Neg(a)", "Dropout Neg"),
    (ROWS, "a = Slice(x, i0, end, i0)  c = Slice(a, i0, i6, i1)  y = Neg(c)", "Neg"),
    (ROWS, "y = Slice(x, back, start, i1, back)", "Slice"),
    (CUBE, "a = Slice(x, i1, end)  y = Slice(a, i3, i0, back, back)", "Slice"),
    (CUBE, "a = Slice(x, i1, end, i2)  y = Slice(a, i1, i3, back)", "Slice Slice"),
    (ROWS, "a = Cast<to=11>(x)  c = Cast<to=1>(a)  y = Neg(c)", "Neg"),
    (ROWS, "a = Cast<to=10>(x)  y = Cast<to=1>(a)", "Cast Cast"),
    (ROWS, "a = Cast<to=7>(x)  y = Cast<to=1>(a)", "Cast Cast"),
    (CUBE, "a = Transpose<perm=[1,2,0]>(x)  y = Transpose(a)", "Transpose"),
    (CUBE, "a = Transpose<perm=[1,2,0]>(x)  c = Transpose<perm=[2,0,1]>(a)  y = Neg(c)", "Neg"),
    (CUBE, "a = Unsqueeze(x, i1)  y = Unsqueeze(a, back)", "Unsqueeze"),
    (CUBE, "a = Unsqueeze(x, i1)  c = Squeeze(a, i1)  y = Neg(c)", "Neg"),
    (CUBE, "a = Unsqueeze(x, i0)  y = Reshape(a, flat)", "Reshape"),
    (CUBE, "a = Unsqueeze(x, i0)  y = Reshape(a, own)", "Reshape"),
    (CUBE, "a = Flatten<axis=2>(x)  y = Unsqueeze(a, i0)", "Reshape"),
    (CUBE, "a = Flatten(x)  y = Unsqueeze(a, i0)", "Flatten Unsqueeze"),
    (ROWS, "s = Shape<end=1>(x)  t = Concat<axis=0>(i2, s, i3)  y = Reshape(x, t)", "Reshape"),
    (ROWS, "n = Neg(x)  a = Concat<axis=1>(x, n)  y = Concat<axis=1>(n, a, x)", "Neg Concat"),
    (ROWS, "n = Neg(x)  a = Concat<axis=0>(x, n)  y = Concat<axis=1>(a, a)", "Neg Concat Concat"),
    (
        ROWS,
        """n = Neg(x)  y = If(no) <then_branch = t () => (float[N,6] a) { a = Abs(n) },
           else_branch = e () => (float[N,6] c) { d = Identity(x)  c = Mul(d, two) }>""",
        "Mul",
    ),
]


@pytest.mark.parametrize(("kind", "nodes", "left"), RULES, ids=[" ".join(rule[1].split()) for rule in RULES])
def test_rule(kind, nodes, left):
    original = saved(f"({kind} x) => (y) {{ {nodes} }}", **CONSTANTS)
    report = workbench.simplify("m.onnx", "out.onnx")
    assert (operators(), report.same) == (left, True)
    onnx.checker.check_model("out.onnx", full_check=True)
    sizes = kind.removeprefix("float").replace("N", "3").replace("M", "5")
    feeds = {"x": random(*json.loads(sizes), seed=9)}
    expected = load(original, rewrite=False).run(None, feeds)
    assert_same(run_onnxruntime(onnx.load("out.onnx"), feeds), expected, 1e-4, 1e-5)


def test_new_nodes_have_the_models_opset():
    text = """(float[N,M,6] x, float[N,6] r) => (y, z) {
        a = Unsqueeze<axes=[1]>(x)  y = Unsqueeze<axes=[0]>(a)  [dense] p = MatMul(r, matrix)  z = Add(p, b)
    }"""
    saved(text, 9, **CONSTANTS)
    workbench.simplify("m.onnx", "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    result = onnx.load("out.onnx")
    assert (operators(), result.opset_import[0].version) == ("Unsqueeze Gemm", 9)
    assert result.graph.node[1].name == "dense"


@pytest.mark.parametrize(
    ("nodes", "dtype"),
    [
        ("w = Cast<to=1>(h)  y = MatMul(x, w)", np.float16),
        ("w = Transpose(h)  a = MatMul(x, h)  y = MatMul(a, w)", np.float32),
        (
            "s = Constant<value_float=0.5>()  d = DequantizeLinear(h, s)  a = MatMul(x, d)"
            "  t = Transpose(h)  w = DequantizeLinear(t, s)  y = MatMul(a, w)",
            ml_dtypes.int4,
        ),
    ],
)
def test_narrow_and_tied_weights_stay_so(nodes, dtype):
    saved(f"(float[1,512] x) => (y) {{ {nodes} }}", 21, h=random(512, 512, dtype=dtype))
    report = workbench.simplify("m.onnx", "out.onnx")
    assert report.bytes_after < 1.01 * report.bytes_before


def runs_on_onnxruntime(graph, feeds):
    try:
        run_onnxruntime(graph, feeds)
    except Exception:  # it refuses some valid graphs
        return False
    return True


def test_random_graphs_keep_their_answers():
    generator = np.random.default_rng(int(os.environ.get("LISSOM_SEED", 0)))
    for _ in range(int(os.environ.get("LISSOM_GRAPHS", 60))):
        seed, *motifs = generator.integers(0, 2**32, generator.integers(2, 8)).tolist()
        builder = build(seed, motifs)
        graph, runs = builder.finish()
        if not graph.graph.output:
            continue
        onnx.save(graph, "m.onnx")
        try:
            workbench.simplify("m.onnx", "out.onnx", check=False)
            result = onnx.load("out.onnx")
            for feeds in runs:
                Oracle(builder, graph).assert_right(load(result, False).run(None, feeds), feeds)
            assert runs_on_onnxruntime(result, feeds) or not runs_on_onnxruntime(graph, feeds)
        except Exception as error:
            error.add_note(onnx.printer.to_text(graph))
            raise


BRANCHING = """(float[batch,width] x) => (float[batch,?] y) {
    s = Shape<end=1>(x)  alone = Equal(s, i1)
    y = If(alone) <then_branch = t () => (float[?,?] a) { a = Neg(x) },
                   else_branch = e () => (float[?,?] c) { c = Softmax<axis=0>(x) }>
}"""


@pytest.mark.parametrize(
    ("fix", "left", "shape"),
    [
        ("", "Shape Equal If Neg Softmax", ["batch", "width"]),
        ("--fix batch=1", "Neg", [1, "width"]),
        ("--fix x=2,5", "Softmax", [2, 5]),
    ],
)
def test_fixed_dimensions_settle_branches(command, fix, left, shape):
    saved(BRANCHING, **ints(i1=[1]))
    assert "the answers are the same on made-up inputs" in command(
        f"lissom simplify m.onnx -o out.onnx {fix}"
    )
    session = lissom.InferenceSession("out.onnx")
    assert (operators(), session.get_inputs()[0].shape) == (left, shape)
    assert onnx.load("out.onnx").graph.output[0].type.tensor_type.shape.dim[0].dim_value in (0, shape[0])


def test_defaults_stay_inputs_unless_frozen():
    saved("(float[N,4] x, float[4] b) => (y) { n = Neg(b)  y = Add(x, n) }", b=B)
    workbench.simplify("m.onnx", "out.onnx")
    assert operators() == "Neg Add"
    assert workbench.simplify("m.onnx", "out.onnx", freeze=True).same
    assert (operators(), len(onnx.load("out.onnx").graph.input)) == ("Add", 1)


def test_changed_answers_are_not_written(command):
    saved(f"({IMAGE} x) => (y) {{ c = Conv(x, w, b)  y = Mul(c, each) }}", **CONSTANTS)
    Path("out.onnx").write_text("earlier")
    report = json.loads(command("lissom simplify m.onnx -o out.onnx --tolerance 0 --json", status=3))
    assert (report["same"], report["output"], report["rewrites"]) == (False, None, {"scale into weights": 1})
    assert "nothing was written" in command("lissom simplify m.onnx -o out.onnx --tolerance 0", status=3)
    assert Path("out.onnx").read_text() == "earlier"
    assert sorted(os.listdir()) == ["m.onnx", "out.onnx"]


def test_random_answers_are_no_fault(command):
    saved("(float[8] x) => (y) { y = RandomNormalLike(x) }")
    assert "they are random" in command("lissom simplify m.onnx -o out.onnx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.onnx -o m.onnx", "will not write over the input"),
        ("m.onnx -o weights.bin", "will not write over the input"),
        ("m.onnx -o none/out.onnx", "there is no folder"),
        ("none.onnx -o out.onnx", "none.onnx"),
        ("m.onnx -o out.onnx --fix depth=1", "no free dimension and no input tensor 'depth'"),
        ("m.onnx -o out.onnx --fix x=1", "has rank 4, not 1"),
        ("m.onnx -o out.onnx --fix x=1,2,6,6", "axis 1 of the input 'x' is fixed at 3"),
        ("m.onnx -o out.onnx", "--no-check"),
    ],
)
def test_bad_arguments(command, arguments, message):
    graph = saved("(float[N,3,H,W] x) => (y) { y = Conv(x, large) }", large=CONSTANTS["large"])
    onnx.save(graph, "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert message in command(f"lissom simplify {arguments}", status=1)
    assert sorted(os.listdir()) == ["m.onnx", "weights.bin"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_folded_constants_may_round_to_16_bits(dtype):
    name = np.dtype(dtype).name
    text = f"({name}[4,64] x) => ({name}[4,64] y) {{ v = Mul(w, s)  y = MatMul(x, v) }}"
    saved(text, w=(random(64, 64) - 0.5).astype(dtype), s=random(64).astype(dtype))
    assert workbench.simplify("m.onnx", "out.onnx", tolerance=1e-4).same is False
    assert workbench.simplify("m.onnx", "out.onnx").same and operators() == "MatMul"
