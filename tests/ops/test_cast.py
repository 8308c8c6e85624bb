import ml_dtypes
import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from support import Case, ramp, random, run, table

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
NARROW_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
SMALL_FLOATS = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float4_e2m1fn,
]
E8M0 = ml_dtypes.float8_e8m0fnu
ALL = [bool, np.float32, np.float64, *INTEGERS, *NARROW_INTEGERS, *SMALL_FLOATS]


def cast(x, dtype, expected=None, error=None, **attributes):
    attributes["to"] = np_dtype_to_tensor_dtype(np.dtype(dtype))
    return Case(
        "Cast",
        [x],
        attributes,
        expected=None if expected is None else np.array(expected, dtype),
        error=error,
        rtol=0,
        atol=0,
    )


def converted(x, dtype, **attributes):
    return run(*cast(x, dtype, **attributes).build())[0]


def every_value(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


@pytest.mark.parametrize("source", ALL)
def test_every_pair(source):
    values = random(300, dtype=np.int8, low=0, high=2)
    for target in ALL:
        result = converted(values.astype(np.float32).astype(source), target)
        assert result.dtype == target
        np.testing.assert_array_equal(result.astype(np.float32), values)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [*SMALL_FLOATS, E8M0])
def test_every_small_float_widens_exactly(dtype):
    values = every_value(dtype)
    np.testing.assert_array_equal(converted(values, np.float32), values.astype(np.float32))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_rounding_around_every_tie(dtype, source):
    codes = every_value(dtype)
    codes = codes[: len(codes) // 2]
    values = codes[np.isfinite(codes.astype(np.float32))].astype(np.float64)
    low, high = values[:-1], values[1:]
    # Doubles reach the types of 8 bits and fewer by way of float, as in ONNX Runtime and PyTorch.
    finest = source if np.dtype(dtype).itemsize == 2 else np.float32
    ties = ((low + high) / 2).astype(finest)
    even = np.where(np.arange(len(ties)) % 2, high, low)
    x = np.concatenate([values, ties, np.nextafter(ties, finest(0)), np.nextafter(ties, finest(np.inf))])
    x = x.astype(source)
    expected = np.concatenate([values, even, low, high])
    for sign in (1, -1):
        np.testing.assert_array_equal(converted(sign * x, dtype).astype(np.float64), sign * expected)


BEYOND = [1e30, np.inf, -np.inf, np.nan]

test_beyond_the_range = table(
    (cast(BEYOND, dtype, saturate=saturate) for dtype in SMALL_FLOATS[:6] for saturate in (0, 1)),
    cast([65519.0, 65520.0], np.float16, [65504, np.inf]),
    cast([1e30, -np.inf], ml_dtypes.float4_e2m1fn, [6, -6]),
    cast(BEYOND, np.int32, [-(2**31)] * 4),
    cast(BEYOND, np.int64, [-(2**63)] * 4),
    cast([2.0**63, 1e30], np.uint64, [2**63, 0]),
    cast([-1.9, 1.9, 257.0], np.uint8, [255, 1, 1]),
    cast([np.nan, -0.0, 1e-40], bool, [True, False, True]),
    cast([200, -129, 2**40 + 1], np.int8, [-56, 127, 1]),
    cast([256, 2**40], bool, [True, True]),
    cast([6.5, -1.5, 8.0, -9.0], ml_dtypes.int4, [7, -2, 0, 0]),
    cast([7, 8, -9], ml_dtypes.int4, [7, -8, 7]),
)

test_long_integers_round_once = table(
    cast([2**60 + 2**36 + 1], np.float32, [2.0**60 + 2.0**37]),
    cast(
        [2**60 + 2**52 + 1, -(2**60) - 2**52 - 1],
        ml_dtypes.bfloat16,
        [2.0**60 + 2.0**53, -(2.0**60) - 2.0**53],
    ),
)

test_doubles_round_twice = table(
    cast(np.float64([168 + 1e-9]), ml_dtypes.float8_e4m3fn, [160]),
    cast(np.float64([2 + 1e-9]), E8M0, [2], round_mode="up"),
)

test_powers_of_two = table(
    cast(["-1", "3", "3e38"], E8M0, [2.0**-127, 2, 2.0**127], round_mode="down"),
    cast(["-1", "3e38"], E8M0, [np.nan, np.nan], saturate=0, round_mode="down"),
    (cast([0.3, 1.0, 1.25, 1.5, 1.75, 1e30], E8M0, round_mode=mode) for mode in ["up", "down", "nearest"]),
    cast([0.0, np.inf, np.nan], E8M0, [2.0**-127, 2.0**127, np.nan]),
    cast([0.0, np.inf], E8M0, [np.nan, np.nan], saturate=0, round_mode="nearest"),
    cast([-3.0, 3e38], E8M0, [np.nan, np.nan], saturate=0, round_mode="down"),
    cast([1.0], E8M0, error="round_mode must be", round_mode="odd"),
)

test_strings = table(
    cast([314.15926, 1.0, -2.5e-9, np.nan, -np.inf], object, ["314.15927", "1", "-2.5e-09", "NaN", "-INF"]),
    cast(np.float64([0.1, 1 / 3, 123456789]), object, ["0.1", "0.33333333", "1.2345679e+08"]),
    cast([[-(2**63)], [5]], object, [["-9223372036854775808"], ["5"]]),
    cast(np.uint64([2**64 - 1]), object, ["18446744073709551615"]),
    cast([True, False], object, ["1", "0"]),
    cast(["3.14", " 1E8 ", "+INF", "-inf", "nAn"], np.float32, [3.14, 1e8, np.inf, -np.inf, np.nan]),
    cast(["9007199254740993", "-100.5", "+7"], np.int64, [2**53 + 1, -100, 7]),
    cast(["18446744073709551614"], np.uint64, [2**64 - 2]),
    cast(["a"], object, ["a"]),
    cast(["12abc", "1,5", "2.5e1f"], np.float32, [12, 1, 25]),
    cast(["12abc", "1e3", "0x10"], np.int32, [12, 1, 0]),
    (cast([text], np.float32, error="is not a number") for text in ["", "x1", "one"]),
)

test_others = table(
    cast(ramp(2, 3, 4), np.int32),
    Case("Cast", [[1.0]], {"to": 99}, error="not the number of an element type"),
    Case("Cast", [[1.0]], {"to": 14}, error="cannot be cast"),
    Case("CastLike", [ramp(2, 3), np.float16([])]),
    Case("BitCast", [random(2, 3)], {"to": 6}),
    Case("BitCast", [np.complex64([1 + 2j])], {"to": 13}, expected=np.uint64([0x400000003F800000])),
    Case("BitCast", [np.uint8([0, 1])], {"to": 9}, expected=[[False, True]]),
    Case("BitCast", [[1.0]], {"to": 7}, error="cannot be read as"),
)
