"""A convolution's output depends only on its receptive field, also where Winograd's method computes it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lissom
from support import load, model, random

f32 = np.float32
# The input's and the weights' shapes, the padding before and after, the dilation and the stride.
CONVOLUTIONS = {
    "3x3": ((1, 32, 22, 23), (40, 32, 3, 3), (1, 1), 1, 1),
    "causal 3": ((1, 64, 300), (33, 64, 3), (2, 0), 1, 1),
    "causal 5": ((1, 48, 300), (40, 48, 5), (4, 0), 1, 1),
    "causal 7, dilated": ((2, 40, 300), (40, 40, 7), (18, 0), 3, 1),
    "11, strided": ((1, 40, 601), (48, 40, 11), (5, 5), 1, 2),
}
each_convolution = pytest.mark.parametrize("name", CONVOLUTIONS)


def operands(name):
    x, w, *_ = CONVOLUTIONS[name]
    return random(*x), random(*w) / 8


def convolution(name, w, rest="y = Identity(c)"):
    x, _, (before, after), dilation, stride = CONVOLUTIONS[name]
    axes = len(x) - 2
    window = (
        f"pads={[before] * axes + [after] * axes}, dilations={[dilation] * axes}, strides={[stride] * axes}"
    )
    return model(f"(float{list(x)} x) => (y) {{ c = Conv<{window}>(x, w) {rest} }}", w=w, k=f32(0.3))


def exact(name, x, w):
    _, _, pads, dilation, stride = CONVOLUTIONS[name]
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0)] + [pads] * len(axes))
    windows = sliding_window_view(padded, [(size - 1) * dilation + 1 for size in w.shape[2:]], axes)
    windows = windows[
        :, :, *[slice(None, None, stride)] * len(axes), *[slice(None, None, dilation)] * len(axes)
    ]
    with np.errstate(invalid="ignore"):
        return np.moveaxis(np.tensordot(windows, w, ([1, *range(x.ndim, windows.ndim)], [1, *axes])), -1, 1)


def assert_direct(name, x, w, session=None):
    """Each output is right to the rounding of its own terms."""
    __tracebackhide__ = True
    (y,) = (session or load(convolution(name, w))).run(None, {"x": x})
    expected, size = exact(name, x, w), exact(name, np.abs(x), np.abs(w))
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~finite], expected[~finite])
    assert (np.abs(y[finite] - expected[finite]) <= 3e-5 * size[finite]).all()


def spoilt(x, value):
    """At places that meet a tile in each way, and at both ends."""
    x = x.copy()
    pixels = x[-1, 3].reshape(-1)
    pixels[::49] = pixels[-1] = value
    return x


@each_convolution
def test_the_method_is_off_without_rewrites(name):
    x, w = (np.round(each * 20) for each in operands(name))
    graph, expected = convolution(name, w), exact(name, x, w)
    assert np.array_equal(load(graph, rewrite=False).run(None, {"x": x})[0], expected)
    assert not np.array_equal(load(graph).run(None, {"x": x})[0], expected)


@each_convolution
def test_outliers_of_every_size(name):
    x, w = operands(name)
    w[::2, :, 0] = 0
    w[1::4, :, 1] *= 1e-5
    session = load(convolution(name, w))
    for value in (30, -300, 1e4, 1e6, -1e9, 1e19, 1e30, 3e38, np.inf, -np.inf, np.nan):
        assert_direct(name, spoilt(x, value), w, session)


@each_convolution
@pytest.mark.parametrize("scale", [1e-25, 1e15])
def test_an_outlier_is_relative(name, scale):
    x, w = operands(name)
    assert_direct(name, spoilt(x, 1e6) * f32(scale), w)


@each_convolution
def test_silence_beside_a_sound_is_exact(name):
    x, w = operands(name)
    x[..., : x.shape[-1] // 2] = 0
    assert_direct(name, x, w)


@each_convolution
def test_a_loud_channel_with_small_weights_hides_no_outlier(name):
    x, w = operands(name)
    x[:, 0] *= 1e7
    w[:, 0] *= 1e-7
    assert_direct(name, spoilt(x, 1e7), w)


@each_convolution
def test_the_transforms_do_not_overflow(name):
    x, w = operands(name)
    assert_direct(name, x * f32(3e38), w * f32(1e-20))
    assert_direct(name, x * f32(1e-20), w * f32(8) * f32(3e38))


@each_convolution
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_weight_that_is_not_finite(name, value):
    x, w = operands(name)
    w[20, 5].flat[1] = value
    assert_direct(name, x, w)


@each_convolution
def test_the_epilogue_and_the_thread_count(name):
    x, w = operands(name)
    feeds = {"x": spoilt(x, 1e4)}
    graph = convolution(name, w, "s = Sub(c, k) m = Mul(s, k) y = Tanh(m)")
    one, two = (load(graph, threads=threads).run(None, feeds)[0] for threads in (1, 2))
    assert np.array_equal(one, two)
    np.testing.assert_allclose(one, np.tanh((exact(name, feeds["x"], w) - 0.3) * 0.3), atol=1e-4)


def test_sessions_that_share_filters_which_are_packed_at_bind(tmp_path):
    x, w = operands("causal 5")
    w[::3, :, 2] *= 1e-6
    graph = model("(float[1,48,N] x) => (y) { y = Conv<pads=[4,0]>(x, w) }", w=w)
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    sessions = [lissom.InferenceSession(tmp_path / "m.onnx") for _ in range(2)]
    while sessions:
        session = sessions.pop()
        for length in (300, 9, 200):
            assert_direct("causal 5", spoilt(x[..., :length], 1e12), w, session)
