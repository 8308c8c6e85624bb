import itertools

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from support import Case, assert_model, model, random, run, table


def as_complex(x):
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z, dtype=np.float64):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def dft(length, parts=2, inverse=0):
    x = random(2, length, parts, dtype=np.float64)
    expected = as_parts((np.fft.ifft if inverse else np.fft.fft)(as_complex(x)))
    return Case("DFT", [x], {"inverse": inverse}, expected=expected, atol=1e-11)


X = random(3, 6, 5, 2, dtype=np.float64)
REAL = X[..., :1]

test_dft = table(
    [dft(length) for length in (1, 2, 3, 4, 5, 8, 9, 30, 31, 37, 49, 74, 400, 512, 1001, 10007)],
    [dft(length, parts, 1) for length in (6, 41) for parts in (1, 2)],
    [
        Case("DFT", [X, n, axis], expected=as_parts(np.fft.fft(as_complex(X), n, axis % 4)))
        for n, axis in [(None, 0), (4, 1), (9, -3), (7, 2)]
    ],
    Case("DFT", [X], opset=17, expected=as_parts(np.fft.fft(as_complex(X), axis=1))),
    [
        Case("DFT", [REAL, n], {"onesided": 1}, expected=as_parts(np.fft.rfft(REAL[..., 0], n)))
        for n in (None, 8)
    ],
    [
        Case("DFT", [X, n], {"onesided": 1, "inverse": 1}, expected=np.fft.irfft(as_complex(X), n)[..., None])
        for n in (None, 9, 4, 13)
    ],
    [
        Case("DFT", [x], expected=as_parts(np.fft.fft(as_complex(x.astype(np.float64))), x.dtype))
        for x in map(X.astype, (np.float32, np.float16, ml_dtypes.bfloat16))
    ],
    Case("DFT", [X[:, :, :0], 2], expected=np.zeros((3, 6, 2, 2))),
    Case("DFT", [X, None, -1], error="real and imaginary"),
    Case("DFT", [X, 0], error="must be positive"),
    Case("DFT", [random(0, 0, 1)], {"onesided": 1}, expected=random(0, 1, 2)),
    Case("DFT", [random(2, 0, 1)], {"onesided": 1}, error="no length"),
    Case("DFT", [random(0, 0, 2)], {"onesided": 1, "inverse": 1}, error="no length"),
    Case("DFT", [X], {"onesided": 1}, expected=as_parts(np.fft.fft(as_complex(X))[..., :3])),
    Case("DFT", [X[..., :1]], {"onesided": 1, "inverse": 1}, error="needs a complex signal"),
    Case("DFT", [random(4, 3)], error="1 or 2 parts"),
)


def stft(signal, step, window=None, length=None, onesided=1):
    size = length or (signal.shape[1] if window is None else len(window))
    samples = signal if signal.ndim == 2 else as_complex(signal)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size, 1)[:, ::step]
    spectra = np.fft.fft(frames * (1 if window is None else window))
    expected = as_parts(spectra[..., : size // 2 + 1] if onesided else spectra)
    return Case("STFT", [signal, step, window, length], {"onesided": onesided}, expected=expected)


SIGNAL = random(2, 50, 2, dtype=np.float64)
WINDOW = random(12, dtype=np.float64)

test_stft = table(
    stft(SIGNAL[..., :1], 5, WINDOW),
    stft(SIGNAL[..., 0], 5, WINDOW, 12),
    stft(SIGNAL[..., :1], 7, length=9),
    stft(SIGNAL[..., :1], 2**62),
    stft(SIGNAL, 3, WINDOW, onesided=0),
    Case("STFT", [SIGNAL[..., :1], 0, WINDOW], error="frame_step must be positive"),
    Case("STFT", [SIGNAL[..., :1], 1, WINDOW, 10], error="frame_length"),
    Case("STFT", [SIGNAL[..., :1], 1, None, 51], error="does not fit"),
)


def phases(transform, dtype="float"):
    """The phases of `y`, with atan2 as PyTorch's exporters spell it."""
    return model(
        f"""({dtype}[N,T,P] x) => ({dtype}[] phase) {{
            {transform}
            real = Gather<axis = -1>(y, first)  imaginary = Gather<axis = -1>(y, second)
            zero = CastLike(first, x)  pi = CastLike(half_turn, x)
            slope = Div(imaginary, real)  angle = Atan(slope)  up = Add(angle, pi)  down = Sub(angle, pi)
            above = Greater(imaginary, zero)  turned = Where(above, up, down)
            left = Less(real, zero)  phase = Where(left, turned, angle)
        }}""",
        opset=17,
        first=0,
        second=1,
        half_turn=np.float64(np.pi),
    )


def phases_on_both(transform, x):
    graph = phases(transform)
    graph.ir_version = 9
    theirs = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": x})
    return run(graph, {"x": x})[0], theirs[0]


TRANSFORMS = [
    "y = DFT(x)",
    "y = DFT<inverse = 1>(x)",
    "y = DFT<onesided = 1>(x)",
    "s = Shape<start = 1, end = 2>(x)  n = Squeeze(s)  t = STFT(x, n, , n)  y = Gather<axis = 1>(t, first)",
]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_phase_of_a_negative_first_bin_is_onnx_runtimes(transform):
    """It is pi, unless the length is a power of two. Vocoders such as Kokoro's depend on it."""
    graph = phases(transform)
    graph.ir_version = 9
    oracle = onnxruntime.InferenceSession(graph.SerializeToString())
    for length, scale in itertools.product((3, 16, 20, 74, 400, 512), (1e-20, 1, 1e20)):
        feeds = {"x": ((random(4, length, 1) / 10 - 1) * scale).astype(np.float32)}
        expected = oracle.run(None, feeds)[0][:, 0]
        assert np.all((expected > 0) == (length not in (16, 512)))
        for rewrite in (False, True):
            np.testing.assert_allclose(run(graph, feeds, rewrite)[0][:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("rewrite", [False, True])
def test_phase_of_a_negative_first_bin_survives_float16(rewrite):
    x = np.full((1, 20, 1), -0.015)
    narrowed = phases("w = Cast<to = 1>(x)  t = DFT(w)  y = Cast<to = 10>(t)", "float16")
    for graph in (phases("y = DFT(x)", "float16"), narrowed):
        assert run(graph, {"x": x.astype(np.float16)}, rewrite)[0][0, 0] == np.float16(np.pi)


@pytest.mark.parametrize("length", [6, 16, 20, 30])
def test_phase_of_a_negative_last_bin_is_onnx_runtimes(length):
    """Mostly: the rounding of its arithmetic also has a say."""
    x = random(400, length, 1)
    ours, theirs = (phase[:, -1] for phase in phases_on_both("y = DFT<onesided = 1>(x)", x))
    assert np.mean(theirs > 3) > 0.1 and np.mean(theirs < -3) > 0.02
    assert np.mean(abs(ours - theirs) < 1e-3) > 0.95


@pytest.mark.parametrize("length", [12, 20, 30])
@pytest.mark.parametrize("hann", [False, True])
def test_phases_of_empty_bins_are_near_onnx_runtimes(length, hann):
    """Those of a constant signal, as in a vocoder's pauses. An exact 0 would even give NaN."""
    window = 1 - hann * np.cos(2 * np.pi * np.arange(length) / length)
    x = (random(50, 1, 1) * window[:, None]).astype(np.float32)
    ours, theirs = (phase[:, 2:] for phase in phases_on_both("y = DFT<onesided = 1>(x)", x))
    assert np.mean(np.cos(ours - theirs)) > 0.9
    (y,) = run(model("(float[N,T,1] x) => (float[N,T,2] y) { y = DFT(x) }"), {"x": x * 1024})
    exact = np.fft.fft(x[..., 0].astype(float) * 1024)
    np.testing.assert_allclose(abs(as_complex(y)), abs(exact), rtol=1e-6, atol=1.01 * 2**-24)


def test_other_zeros_stay_exact():
    assert_model(phases("y = Identity(x)"), {"x": np.float32([[[-1, 0]]])}, np.float32([[-np.pi]]))
    for length in (40, 74):
        x = abs(random(3, length, 1)) * np.float32([[[1]], [[0]], [[-1]]])
        (y,) = run(model("(float[N,T,1] x) => (float[N,T,2] y) { y = DFT(x) }"), {"x": x})
        assert not y[:2, 0, 1].any() and not y[:, length // 2, 1].any()
        assert 0 < y[2, 0, 1] <= 2**-24
        (y,) = run(model("(double[N,T,1] x) => (double[N,T,2] y) { y = DFT(x) }"), {"x": x.astype(float)})
        assert not y[:, 0, 1].any()


WINDOWS = ("HannWindow", "HammingWindow", "BlackmanWindow")

test_tables = table(
    [
        Case(op, [np.int32(9)], {"periodic": periodic}, opset)
        for op in WINDOWS
        for periodic in (0, 1)
        for opset in (17, None)
    ],
    Case("HannWindow", [8], {"output_datatype": 11, "periodic": 0}, expected=np.hanning(8)),
    Case("HammingWindow", [8], {"alpha": 0.6, "beta": 0.3}),
    Case("BlackmanWindow", [0], expected=np.zeros(0, np.float32)),
    Case("HannWindow", [-1], error="negative"),
    Case("HannWindow", [4], {"output_datatype": 8}, error="cannot be of type string"),
    Case("MelWeightMatrix", [80, 400, 16000, 0.0, 8000.0]),
    Case("MelWeightMatrix", [10, 63, 8000, 130.0, 4000.0], {"output_datatype": 11}),
    Case("MelWeightMatrix", [8, 16, 8000, 0.0, 90000.0], error="beyond half"),
    Case("MelWeightMatrix", [8, 16, 0, 0.0, 10.0], error="no range"),
)
