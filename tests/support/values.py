"""Making values, and comparing them."""

import zlib

import ml_dtypes
import numpy as np
from onnx import helper

# (rtol, atol). All other types, the floats of 8 bits or fewer among them, must match exactly.
TOLERANCES = {
    np.dtype(np.float64): (1e-10, 1e-12),
    np.dtype(np.float32): (1e-5, 1e-6),
    np.dtype(np.float16): (2e-3, 1e-4),
    np.dtype(ml_dtypes.bfloat16): (1.6e-2, 1e-3),
}


class Seq(list):
    """An ONNX sequence, where a plain list would be a tensor. An empty one needs its `dtype`."""

    def __init__(self, items=(), dtype=np.float32):
        super().__init__(map(as_value, items))
        self.dtype = np.dtype(dtype)


def random(*shape, dtype=np.float32, low=None, high=None, seed=0):
    """Repeatable values in [low, high): by default [-1, 1) for floats, and small ones for integers."""
    generator = np.random.default_rng([seed, zlib.crc32(repr(tuple(map(int, shape))).encode())])
    name = np.dtype(dtype).name
    if name == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    if "int" in name:
        limits = ml_dtypes.iinfo(dtype)
        low = max(limits.min, -9) if low is None else low
        high = min(limits.max + 1, 10) if high is None else high
        return np.asarray(generator.integers(low, high, shape)).astype(dtype)
    low, high = -1 if low is None else low, 1 if high is None else high
    return np.asarray(generator.uniform(low, high, shape)).astype(dtype)


def ramp(*shape, dtype=np.float32):
    """0, 1, 2, ... in row-major order. With dtype=object they are strings."""
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return numbers.astype(str).astype(object) if dtype is object else numbers.astype(dtype)


def as_value(value):
    """Python's numbers and nested lists become tensors of float32, int64, bool or strings."""
    if value is None or isinstance(value, Seq | dict):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
        return array.astype(np.float32)
    return array


def type_of(value, fixed=True):
    """The TypeProto of a value. Unless `fixed`, it has the rank but no dimension."""
    if isinstance(value, Seq):
        if value and isinstance(value[0], dict):
            return helper.make_sequence_type_proto(type_of(value[0]))
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else value.dtype)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    if isinstance(value, dict):
        key, item = map(as_value, next(iter(value.items())))
        return helper.make_map_type_proto(helper.np_dtype_to_tensor_dtype(key.dtype), type_of(item))
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_type_proto(element, value.shape if fixed else [None] * value.ndim)


def assert_same(actual, expected, rtol=None, atol=None):
    """Compares tensors, or lists and dicts of them. Kinds, types, shapes and integers must be equal."""
    __tracebackhide__ = True
    if expected is None:
        assert actual is None, f"got {actual!r}, not None"
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple), f"got {actual!r}, not a sequence"
        assert len(actual) == len(expected), f"got {len(actual)} values, not {len(expected)}"
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            try:
                assert_same(*pair, rtol, atol)
            except AssertionError as error:
                error.add_note(f"at position {position}")
                raise
    elif isinstance(expected, dict):
        assert isinstance(actual, dict), f"got {actual!r}, not a map"
        assert actual.keys() == expected.keys(), f"got the keys {list(actual)}, not {list(expected)}"
        for key, item in expected.items():
            assert_same(as_value(actual[key]), as_value(np.asarray(item).item()), rtol, atol)
    else:
        _assert_same_tensor(actual, as_value(expected), rtol, atol)


def _assert_same_tensor(actual, expected, rtol, atol):
    __tracebackhide__ = True
    assert isinstance(actual, np.ndarray), f"got {actual!r}, not a tensor"
    assert actual.dtype == expected.dtype, f"got the type {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"got the shape {actual.shape}, not {expected.shape}"
    if actual.dtype == object:
        texts = [text.decode() if isinstance(text, bytes) else text for text in expected.flat]
        assert list(actual.flat) == texts, f"got {list(actual.flat)}, not {texts}"
    elif actual.tobytes() == expected.tobytes():
        return
    elif "float" in actual.dtype.name:
        usual_rtol, usual_atol = TOLERANCES.get(actual.dtype, (0, 0))
        rtol, atol = usual_rtol if rtol is None else rtol, usual_atol if atol is None else atol
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)
    else:
        np.testing.assert_array_equal(actual, expected)
