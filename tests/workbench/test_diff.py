"""lissom diff, and fetching values."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
from lissom import workbench
from lissom.workbench import InputError
from lissom.workbench.loading import Setup
from support import assert_same, model, random

X, W, V, C = random(4, 8), random(8, 8) + 0.5, random(8, 8), random(8)
LAYERS = """(float[4,8] x) => (float[4,8] y) {
    [first] a = MatMul(x, w)  [bias] b = Add(a, c)  [relu] r = Relu(b)
    [second] m = MatMul(r, v)  [last] y = Tanh(m)
}"""
LOOP = """(float[2] x, bool go) => (float[2] y) {
    y = If(go) <
        then_branch = taken () => (float[2] looped) {
            looped = Loop(trips, , x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] next) {
                d = Identity(c)  [grow] grown = Mul(s, factor)  [cap] next = Min(grown, limit)
            }>
        },
        else_branch = other () => (float[2] negated) { negated = Neg(x) }
    >
}"""
LOOP_FEEDS = {"x": np.float32([1, 2]), "go": np.array(True)}


def save(name, text=LAYERS, **initializers):
    graph = model(
        text, opset=18, **({"w": W, "v": V, "c": C} | initializers if text == LAYERS else initializers)
    )
    graph.ir_version = 10
    onnx.save(graph, name)
    return name


def save_loop(name, limit):
    return save(name, LOOP, trips=np.array(3), factor=np.float32(2), limit=np.float32(limit))


def test_fetch_sees_inside_a_fusion():
    found = workbench.fetch(save("m.onnx"), ["a", "bias", "x", "c"], {"x": X})
    assert list(found) == ["a", "b", "x", "c"]
    assert_same(list(found.values()), [X @ W, X @ W + C, X, C])


def test_fetch_sees_inside_branches_and_loops():
    found = workbench.fetch(save_loop("m.onnx", 99), ["grown", "negated"], LOOP_FEEDS)
    assert found["grown"].tolist() == [8, 16] and found["negated"] is None


def test_fetch_of_shapes_views_strings_sequences_and_nothing():
    text = """(float[2,N] x, string[1] words) => (float[?,?] y, string[1] same) {
        t = Transpose(x)  size = Shape(t)  q = SplitToSequence(t)  j = ConcatFromSequence<axis=0>(q)
        r = Reshape(j, size)  none = Slice(r, zero, zero)
        y = Flatten(none)  text = Identity(words)  same = Identity(text)
    }"""
    graph = model(text, zero=np.array([0]))
    onnx.save(graph, "m.onnx")
    x = random(2, 3)
    found = workbench.fetch("m.onnx", ["t", "size", "q", "none", "text"], {"x": x, "words": ["a"]})
    assert_same([found["t"], found["size"], found["q"][2]], [x.T, np.array([3, 2]), x.T[2:]])
    assert found["none"].shape == (0, 2) and found["text"].tolist() == ["a"]


def test_fetch_command(command):
    np.save("x.npy", X)
    command(f"lissom run {save('m.onnx')} x.npy --fetch a -o out.npz")
    assert_same(np.load("out.npz")["a"], X @ W)
    assert "it has relu" in command("lissom run m.onnx --fetch rellu", status=1)


def test_watching_survivors_changes_nothing():
    setup, seen = Setup(Path(save("m.onnx"))), {}
    watched, plain = setup.watch(seen.__setitem__, survivors=True), setup.load()
    assert_same(watched.run(None, {"x": X}), plain.run(None, {"x": X}), 0, 0)
    assert list(seen) == ["r", "y"]


def test_watcher_that_misbehaves():
    setup = Setup(Path(save("m.onnx")))
    with pytest.raises(lissom.Error, match="cannot be replaced"):
        setup.watch(lambda _, value: value[:1], ["a"]).run(None, {"x": X})
    with pytest.raises(ZeroDivisionError):
        setup.watch(lambda *_: 1 / 0, ["a"]).run(None, {"x": X})
    with pytest.raises(lissom.Error, match="'absent'"):
        setup.watch(print, ["absent"])


@pytest.mark.parametrize("against", ["no-rewrite", "onnxruntime"])
def test_sound_model(command, against):
    report = json.loads(command(f"lissom diff {save('m.onnx')} --against {against} --json"))
    assert report["ok"] and [value["node"] for value in report["values"]] == ["relu", "last"]


@pytest.mark.parametrize("rewrite", [False, True])
def test_planted_fault_is_named_alone(rewrite):
    faulty = save("faulty.onnx", c=C + 0.1)
    report = workbench.diff(faulty, {"x": X}, against=save("m.onnx"), rewrite=rewrite)
    assert (report.first.node, report.first.operator, report.ok) == ("bias", "Add", False)
    assert sum(not value.own.within() for value in report.values) == 1
    assert not report.values[-1].total.within()


def save_in(name, dtype, c=C):
    text = LAYERS.replace("float", np.dtype(dtype).name)
    return save(name, text, w=W.astype(dtype), v=(V / 32).astype(dtype), c=c.astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "against"),
    [(np.float16, "no-rewrite"), (np.float16, "onnxruntime"), (ml_dtypes.bfloat16, "no-rewrite")],
)
def test_sound_model_of_16_bits(dtype, against):
    report = workbench.diff(save_in("m.onnx", dtype), against=against)
    assert report.ok and [value.nodes for value in report.values] == [
        ["first", "bias", "relu"],
        ["second", "last"],
    ]


@pytest.mark.parametrize("rewrite", [False, True])
def test_planted_fault_in_float16(rewrite):
    faulty = save_in("faulty.onnx", np.float16, C + 1)
    report = workbench.diff(faulty, against=save_in("m.onnx", np.float16), rewrite=rewrite)
    assert (report.first.node, report.first.operator, report.ok) == ("bias", "Add", False)
    assert sum(value.diverges for value in report.values) == 1


def test_float16_may_overflow_between_nodes():
    text = """(float16[3] x) => (float16[3] y) {
        square = Mul(x, x)  mean = ReduceMean(square)  root = Sqrt(mean)  y = Div(x, root)
    }"""
    report = workbench.diff(save("m.onnx", text), {"x": np.float16([1, 300, 900])}, against="onnxruntime")
    assert report.ok and len(report.values) > 1


def test_layers_of_float16_are_ranked_against_their_original(command):
    """The second layer's weights lose most in rounding."""
    save("m.onnx", w=np.ones_like(W), v=np.full_like(V, 1.0004 / 256))
    workbench.quantize("m.onnx", "half.onnx", method="float16")
    report = workbench.diff("half.onnx", against="m.onnx")
    assert [value.node for value in report.values] == ["first", "relu", "second", "last"]  # first is a Gemm
    text = command("lissom diff half.onnx --against m.onnx")
    assert "Nothing diverges" in text and "Hurts most: second (MatMul)" in text


def test_fusion_at_fault(command):
    """The fused function rounds otherwise than its parts do."""
    text = """(float[999] x) => (float[999] y) {
        [halve] h = Mul(x, half)  d = Div(x, root)  e = Erf(d)  p = Add(e, one)  [gelu] y = Mul(h, p)
    }"""
    save("m.onnx", text, half=np.float32(0.5), root=np.float32(2**0.5), one=np.float32(1))
    text = command("lissom diff m.onnx --tolerance 0", status=3)
    assert "First to diverge: gelu (Gelu, which stands for" in text and "run apart" in text


def test_fault_in_a_later_trip():
    report = workbench.diff(save_loop("faulty.onnx", 5), LOOP_FEEDS, against=save_loop("m.onnx", 99))
    assert (report.first.node, report.first.trip) == ("cap", 1)


def test_effect_is_not_the_largest_error(command):
    """The first layer is the most wrong, but counts for little."""
    text = """(float[4,8] x) => (float[4,8] y) {
        [minor] a = MatMul(x, w)  s = Mul(a, small)  [major] b = MatMul(x, v)  y = Add(s, b)
    }"""
    small = np.float32(1e-3)
    save("m.onnx", text, w=W, v=V, small=small)
    save("other.onnx", text, w=W * 1.5, v=V * 1.01, small=small)
    report = workbench.diff("other.onnx", {"x": X}, against="m.onnx")
    assert (report.first.node, report.worst.node) == ("minor", "major")
    assert report.worst.effect == pytest.approx(
        np.linalg.norm(0.01 * X @ V) / np.linalg.norm(X @ W * small + X @ V), 1e-3
    )
    assert "Hurts most: major" in command("lissom diff other.onnx --against m.onnx", status=3)


def test_relu_that_quantising_implies():
    save(
        "m.onnx",
        "(float[4,8] x) => (float[4,8] y) { [layer] a = MatMul(x, v)  r = Relu(a)  y = Neg(r) }",
        v=V - 0.5,
    )
    text = """(float[4,8] x) => (float[4,8] y) {
        [layer] r = MatMul(x, v)  q = QuantizeLinear(r, step)  d = DequantizeLinear(q, step)  y = Neg(d)
    }"""
    save("q.onnx", text, v=V - 0.5, step=np.float32(0.05))
    first = workbench.diff("q.onnx", {"x": X}, against="m.onnx").first
    assert first.node == "layer" and first.own.max_error <= 0.0251


@pytest.mark.parametrize(("step", "diverges"), [(0.99999, False), (0.9, True)])
def test_ties_in_rounding(step, diverges):
    text = "(float[4] x) => (uint8[4] y) { y = QuantizeLinear(x, step) }"
    x, exact = np.float32([2.5, 4.1, 4.2, 9]), save("m.onnx", text, step=np.float32(1))
    (found,) = workbench.diff(save("other.onnx", text, step=np.float32(step)), {"x": x}, against=exact).values
    assert found.own.unequal and found.diverges == diverges


def test_small_errors_that_grow():
    text = "(float[1] x) => (float[1] y) { [nudge] a = Mul(x, k)  [cancel] b = Sub(a, x)  y = Add(b, tiny) }"
    for name, k in (("m.onnx", 1.00002), ("other.onnx", 1.00001)):
        save(name, text, k=np.float32(k), tiny=np.float32(1e-9))
    report = workbench.diff("other.onnx", against="m.onnx")
    assert not report.ok and report.first is None and report.first_drift.node == "cancel"


def test_first_nan(command):
    text = "(float[3] x) => (float[3] y) { a = Neg(x)  [root] b = Sqrt(a)  c = Exp(b)  y = Add(c, x) }"
    save("m.onnx", text)
    assert "First NaN: root (Sqrt), in 2 of the 3" in command("lissom diff m.onnx x=[1,-1,1]", status=3)
    assert "First NaN: the input" in command("lissom diff m.onnx x=[NaN,-1,-1]", status=3)
    save("m.onnx", text.replace("y = Add(c, x)", "n = IsNaN(c)  y = Where(n, x, c)"))
    assert "No output holds one" in command("lissom diff m.onnx x=[1,-1,1]")


@pytest.mark.parametrize("against", ["no-rewrite", "onnxruntime"])
def test_random_numbers_are_shared(against):
    save("m.onnx", "(float[9] x) => (float[9] y) { n = RandomNormalLike(x)  y = Add(x, n) }")
    report = workbench.diff("m.onnx", against=against)
    assert report.ok and [value.value for value in report.values] == ["y"]


def test_external_data_reaches_onnxruntime():
    Path("folder").mkdir()
    graph = onnx.load(save("m.onnx"))
    onnx.save(graph, "folder/m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert workbench.diff("folder/m.onnx", against="onnxruntime").ok


def test_unrelated_models():
    save("two.onnx", "(float[4,8] x) => (float[4,8] p, float[4,8] q) { p = Neg(x)  q = Abs(x) }")
    with pytest.raises(InputError, match="in common"):
        workbench.diff(save("m.onnx"), against="two.onnx")
