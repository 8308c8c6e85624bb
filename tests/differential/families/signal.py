"""Fourier transforms, windows and the mel filter bank."""

import numpy as np

from differential.generators import generates

# ORT computes its twiddle factors in the signal's type, and pads odd lengths for Bluestein's method.
TRANSFORMS = {"rtol": 1e-3, "atol": 2e-3}


@generates("DFT")
def dft(d):
    inverse, onesided = d.flag(), int(d.chance(0.3))
    shape = [*d.shape(low=1, high=3), 1 + (inverse if onesided and d.chance(0.9) else d.flag())]
    axis = d.randrange(len(shape) - 1) - len(shape) * d.flag()
    length = d.array("dft_length", d.randint(1, 9)) if d.chance() else None
    inputs = [d.tensor("input", shape, -1, 1), length, np.array(axis)]
    return d.case(inputs, settings=TRANSFORMS, axis=axis, inverse=inverse, onesided=onesided)


@generates("STFT")
def stft(d):
    length, onesided = d.randint(1, 9), d.flag()
    parts = d.pick([1], [1], [], [1] if onesided and d.chance(0.8) else [2])
    signal = d.tensor("signal", [d.size(), max(length + d.randint(-2, 12), 0), *parts], -1, 1)
    step, window = d.array("frame_step", d.pick(1, 2, 3, 30)), d.tensor("window", [length], 0, 1)
    return d.case([signal, step, window, d.array("T2", length)], settings=TRANSFORMS, onesided=onesided)


@generates("BlackmanWindow HammingWindow HannWindow")
def window(d):
    tolerance = {"atol": 1e-6}  # ORT's coefficients are floats
    return d.case(
        [d.array("size", d.size())],
        settings=tolerance,
        output_datatype=d.element_type("T2"),
        periodic=d.flag(),
    )


@generates("MelWeightMatrix")
def mel_weight_matrix(d):
    rate = d.pick(8000, 16000, 22050)
    sizes = [d.array("T1", number) for number in (d.size(), d.pick(1, 8, 15, 64, 400), rate)]
    edges = [d.pick(0, 20, 125.5), d.pick(rate / 2, rate / 2, 3800, 300, 20, rate * 0.55)]
    return d.case([*sizes, *(d.array("T2", edge) for edge in edges)], output_datatype=d.element_type("T3"))
