"""Whether an engine's outputs are the reference's."""

from collections.abc import Sequence

import numpy as np

MAX_ERROR = 1e-4
MIN_COSINE = 0.99


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the L2 norm."""
    exact = expected.astype(np.float64)
    distance = float(np.linalg.norm(actual - exact))
    return distance and distance / max(float(np.linalg.norm(exact)), 1e-30)


def cosine(actual: np.ndarray, expected: np.ndarray) -> float:
    """Of the means of the rows: for a text encoder, of the sentence's embeddings."""
    a, b = (array.reshape(-1, array.shape[-1]).mean(0, np.float64) for array in (actual, expected))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def fault(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], quantised: bool = False
) -> str | None:
    """What is wrong with the outputs, if anything.

    Quantised activations turn a difference in the last bit into a whole step, so such a model is
    judged by the direction of its main output.
    """
    if len(actual) != len(expected):
        return f"there are {len(actual)} outputs, not {len(expected)}"
    for position, (a, b) in enumerate(zip(actual, expected, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {position} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        if b.dtype.kind != "f":
            if not np.array_equal(a, b):
                return f"output {position} differs"
        elif not quantised and not (error := relative_error(a, b)) < MAX_ERROR:
            return f"output {position} has a relative error of {error:.2g}"
    if quantised and not (similarity := cosine(actual[0], expected[0])) > MIN_COSINE:
        return f"output 0 has a cosine of only {similarity:.4f}"
    return None
