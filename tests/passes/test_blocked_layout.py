"""Models that ONNX Runtime has saved in its blocked layout run in the plain one, whichever CPU wrote them."""

import warnings

import numpy as np
import onnx
import pytest

import lissom
from slim.closure import assert_closed
from support import assert_model, load, model, random
from support.blocked import NCHWC, blocked_filters, native_block_size, optimised, with_blocked_convolutions
from support.oracles import run_onnxruntime

BLOCK = native_block_size()
OTHER_BLOCK = 24 - BLOCK
WARNING = "does not show which"
pytestmark = pytest.mark.filterwarnings(f"ignore:.*{WARNING}")


def network(body, image, **shapes):
    """A name is that of filters or of a bias, with the given shape."""
    weights = {
        name: random(*shape, low=-0.3, high=0.3, seed=i) for i, (name, shape) in enumerate(shapes.items())
    }
    result = model(f"(float[{image}] x) => (float[] y) {{ {body} }}", 17, **weights)
    result.ir_version = 10
    result.graph.output[0].type.tensor_type.ClearField("shape")
    return result


def assert_as_original(blocked, original, *shape):
    feeds = {"x": random(*shape)}
    assert_model(blocked, feeds, run_onnxruntime(original, feeds), rtol=1e-4, atol=1e-4)


def operators_of(graph):
    return {node.op_type for node in graph.node if node.domain == NCHWC}


SAME = "<pads = [1, 1, 1, 1]>"
STEM = f"a = Conv{SAME}(x, w, b) "
DOUBLED = "s = Constant<value = float[4] {1, 1, 2, 3}>() "


@pytest.mark.parametrize("image", ["2,3,6,8", "N,3,H,W"])
@pytest.mark.parametrize(
    ("body", "written"),
    [
        (f"r = Relu(a)  c = Conv{SAME}(r, v)  s = Add(c, r)  y = Tanh(s)", "Conv"),
        ("g = Sigmoid(a)  m = Mul(a, g)  c = Conv<group = 32>(m, d)  y = HardSigmoid(c)", "Conv"),
        ("c = Conv<group = 2>(a, half)  y = LeakyRelu<alpha = 0.1>(c)", "Conv"),
        ("c = Conv(a, few)  r = Relu(c)  y = Transpose<perm = [0, 2, 3, 1]>(r)", "Conv"),
        (
            f"c = Conv{SAME}(a, v)  j = Concat<axis = 1>(a, c)  y = MaxPool<kernel_shape = [2, 3]>(j)",
            "MaxPool",
        ),
        (
            "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(a)",
            "AveragePool",
        ),
        ("p = GlobalAveragePool(a)  y = Add(a, p)", "GlobalAveragePool"),
        ("p = GlobalMaxPool(a)  y = Mul(a, p)", "GlobalMaxPool"),
        (DOUBLED + 'y = Resize<mode = "linear">(a, "", s)', "Upsample"),
        ("t = Softmax<axis = 1>(a)  y = Conv(t, v)", "ReorderInput"),
        (
            "e = Erf(a)  t = Transpose<perm = [0, 2, 3, 1]>(e)  n = Softmax(t) "
            "u = Transpose<perm = [0, 3, 1, 2]>(n)  y = Conv(u, v)",
            "ReorderInput",
        ),
    ],
)
def test_what_the_optimiser_writes(body, written, image, tmp_path):
    shapes = {"w": (32, 3, 3, 3), "b": (32,), "v": (32, 32, 3, 3), "d": (32, 1, 3, 3), "half": (32, 16, 1, 1)}
    original = network(STEM + body, image, few=(5, 32, 1, 1), **shapes)
    blocked = optimised(original, path := tmp_path / "blocked.onnx")
    assert written in operators_of(blocked.graph)
    assert_as_original(blocked, original, 2, 3, 6, 8)
    for rewrite in (False, True):
        assert "Conv" not in load(blocked, rewrite).operators(), "only a blocked Conv keeps that name"
    assert "nchwc" in assert_closed(path, [{"x": random(2, 3, 6, 8)}])


def test_activations_join_the_convolutions(tmp_path):
    body = STEM + "g = Sigmoid(a)  m = Mul(a, g)  t = Neg(m)  y = Conv(t, v)"
    original = network(body, "1,3,6,8", w=(32, 3, 3, 3), b=(32,), v=(32, 32, 3, 3))
    blocked = optimised(original, tmp_path / "blocked.onnx")
    assert load(blocked).operators() == ["FusedConv", "Neg", "FusedConv"]


def test_in_a_subgraph(tmp_path):
    branch = "then_branch = yes () => (float[N,5,H,W] p) { c = Conv(x, w)  r = Relu(c)  p = Conv(r, v) }"
    branch += ", else_branch = no () => (float[N,3,H,W] q) { q = Neg(x) }"
    body = f"m = ReduceMax<keepdims = 0>(x)  t = Cast<to = 9>(m)  y = If<{branch}>(t)"
    original = network(body, "N,3,H,W", w=(32, 3, 3, 3), v=(5, 32, 1, 1))
    original.graph.node[-1].attribute[0].g.initializer.extend(original.graph.initializer)
    del original.graph.initializer[:]  # ONNX Runtime blocks only a graph's own filters
    blocked = optimised(original, tmp_path / "blocked.onnx")
    assert NCHWC in onnx.printer.to_text(blocked.graph)
    assert_as_original(blocked, original, 1, 3, 6, 8)


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize(
    "channels",
    [
        pytest.param((3, 16, 24), id="padding of the result"),
        pytest.param((24, 16, 32), id="padding of the input"),
        pytest.param((8, 16, 32), id="an input of one narrow block"),
        pytest.param((12, 16, 32), id="an input of less than a wide block"),
        pytest.param((3, 16, 31), id="filters of zeros"),
    ],
)
def test_the_file_shows_its_block_size(channels, block, recwarn):
    first, middle, last = channels
    shapes = {"w": (middle, first, 3, 3), "b": (middle,), "v": (last, middle, 2, 2)}
    original = network(STEM + "r = Relu(a)  y = Conv(r, v)", f"N,{first},H,W", **shapes)
    blocked = with_blocked_convolutions(original, block)
    warnings.simplefilter("always")
    if block == BLOCK:  # which proves the test's own blocking
        feeds = {"x": random(1, first, 5, 4)}
        np.testing.assert_allclose(
            *(run_onnxruntime(each, feeds)[0] for each in (blocked, original)), atol=1e-5
        )
    assert_as_original(blocked, original, 2, first, 5, 4)
    if (first, block) != (12, 8):  # 12 channels are padded to 16 for either size
        assert not [each for each in recwarn if WARNING in str(each.message)]


@pytest.mark.parametrize("block", [8, 16])
def test_a_fifth_axis_shows_the_block_size(block):
    body = f"""a = {NCHWC}.Conv(x, w)  p = {NCHWC}.GlobalMaxPool(a)
        s = Reshape(a, split)  t = Reshape(p, split)  u = Add(s, t)  j = Reshape(u, whole)
        y = {NCHWC}.ReorderOutput<channels = 32>(j)"""
    original = network("a = Conv(x, w)  p = GlobalMaxPool(a)  y = Add(a, p)", "N,3,H,W", w=(32, 3, 2, 2))
    w = blocked_filters(onnx.numpy_helper.to_array(original.graph.initializer[0]), block)
    text = f"(float[N,3,H,W] x) => (y) {{ {body} }}"
    assert_as_original(
        model(text, 17, w=w, split=[0, -1, 0, 0, block], whole=[0, -1, 0, 0]), original, 2, 3, 5, 4
    )


def test_a_file_that_fits_both_sizes_is_read_as_onnx_runtime_reads_it_here():
    original = network("y = Conv(x, w)", "N,16,H,W", w=(32, 16, 3, 3))
    for block in (BLOCK, OTHER_BLOCK):
        blocked = with_blocked_convolutions(original, block)
        with pytest.warns(match=WARNING):
            assert_as_original(blocked, blocked, 1, 16, 5, 4)


@pytest.mark.parametrize(
    "use",
    [
        "y = Identity(a)",
        "s = Softmax(a)  y = {}.ReorderOutput<channels = 32>(s)",
        "p = {0}.GlobalMaxPool(a)  s = Mul(a, p)  y = {0}.ReorderOutput<channels = 32>(s)",
        "s = Concat<axis = 2>(a, a)  y = {}.ReorderOutput<channels = 32>(s)",
        "s = Add(a, column)  y = {}.ReorderOutput<channels = 32>(s)",
        "p = {}.ReorderOutput<channels = 32>(a)  y = Add(a, p)",
    ],
)
def test_other_readers_see_the_blocked_elements(use):
    blocked = network(
        f"a = {NCHWC}.Conv(x, w) " + use.format(NCHWC), "1,3,5,4", w=(32, 3, 2, 2), column=(32, 1, 1)
    )
    assert_as_original(blocked, blocked, 1, 3, 5, 4)


def test_filters_that_fit_no_block_size_are_refused():
    body = f"a = {NCHWC}.Conv(x, w)  y = {NCHWC}.ReorderOutput<channels = 12>(a)"
    with pytest.raises(lissom.Error, match=r"\[12, ?3, ?2, ?2\] in 1 groups do not fit blocks"):
        load(network(body, "1,3,5,4", w=(12, 3, 2, 2)))
