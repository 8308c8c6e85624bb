"""Arithmetic, and through it the element-wise iteration."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import Case, assert_model, assert_same, load, model, ramp, random, table

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
NUMBERS = FLOATS + SIGNED + UNSIGNED
LOWEST, HIGHEST = -(2**63), 2**63 - 1
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.0]

test_every_type = table(
    Case(op, [random(3, 5, dtype=dtype), random(5, dtype=dtype, low=1, high=5)])
    for op in ["Add", "Sub", "Mul", "Div", "Min", "Max"]
    for dtype in NUMBERS
)

test_broadcasting = table(
    Case("Sub", [random(*a), random(*b, seed=1)])
    for a, b in [
        ((), ()),
        ((1, 1), (1,)),
        ((), (2, 3)),
        ((4, 1), (1, 5)),
        ((2, 24, 13, 11), (24, 1, 1)),
        ((2, 16, 1, 1), (2, 16, 30, 9)),
        ((3, 2500), (2500,)),
        ((3, 2500), (3, 1)),
        ((700, 3), (700, 1)),
        ((2, 1, 3, 1, 4, 1, 2), (5, 1, 2, 1, 3, 1)),
        ((20000,), (20000,)),
        ((0, 3), (1, 3)),
    ]
)

test_special_values = table(
    (Case(op, [np.float32(SPECIALS)[:, None], SPECIALS]) for op in ["Add", "Mul", "Div", "Min", "Max"]),
    (
        Case(op, inputs)
        for op in ["Add", "Sub", "Mul", "Div", "Min", "Max"]
        for number in [0.0, 1.0, 3.0, -0.25, np.inf, np.nan]
        for inputs in ([SPECIALS, number], [[[number]], SPECIALS])
    ),
)

test_integers = table(
    Case("Div", [[7, -7, 7, -7], [2, 2, -2, -2]], expected=[[3, -3, -3, 3]]),
    Case("Div", [[LOWEST], [-1]], expected=[[LOWEST]]),
    Case("Div", [np.int32([-(2**31)]), np.int32([-1])], expected=np.int32([-(2**31)])),
    Case("Div", [np.uint64([2**64 - 1]), np.uint64([2])], expected=np.uint64([2**63 - 1])),
    Case("Div", [[1, 2], [1, 0]], error="divided by zero"),
    Case("Div", [np.uint8([1]), np.uint8([0])], error="divided by zero"),
    Case("Add", [[HIGHEST], [1]], expected=[[LOWEST]]),
    Case("Mul", [[2**62 + 1], [4]], expected=[[4]]),
    Case("Sub", [np.uint8([1]), np.uint8([2])], expected=np.uint8([255])),
    Case("Neg", [[LOWEST, 3]], expected=[[LOWEST, -3]]),
    Case("Max", [np.uint64([2**63]), np.uint64([1])], expected=np.uint64([2**63])),
    Case("Add", [[[1], [2]], [[10, 20]]]),
    Case("Add", [np.int64([]), [1]]),
)

test_variadic = table(
    (Case(op, [random(2, 3)]) for op in ["Sum", "Mean", "Min", "Max"]),
    (Case(op, [random(2, 3), random(3), random(2, 1), 0.25]) for op in ["Sum", "Mean", "Min", "Max"]),
    Case("Max", [[1, 5], [4, 2], [3, 9]]),
    Case("Sum", [random(3, 200), *(random(3, 1, seed=i) for i in range(60))], atol=1e-5),
)

test_pow = table(
    (Case("Pow", [random(3, 7, low=0.1, high=3), y]) for y in [0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0, 1.7, 2]),
    (Case("Pow", [random(4, dtype=dtype, low=1, high=4), np.int32([0, 1, 2, 3])]) for dtype in FLOATS),
    Case("Pow", [random(3), [[2.0]]]),
    Case("Pow", [[-2.0, 2.0], [[3.0], [0.5]]], opset=7),
    Case("Pow", [[-1.0], 2**24 + 1], expected=[[-1.0]]),
    Case("Pow", [[3, -3, 2], [39, 3, 0]], expected=[[3**39, -27, 1]]),
    Case("Pow", [[1, -1, -1, 5], [-3, -3, -2, -1]], expected=[[1, -1, 1, 0]]),
    Case("Pow", [np.int32([9, 10]), 0.5], expected=np.int32([3, 3])),
    Case("Pow", [[0], [-1]], expected=[[-(2**63)]]),
    Case("Pow", [np.int32([0]), [-1]], expected=np.int32([-(2**31)])),
)

test_mod = table(
    (
        Case("Mod", [random(9, dtype=dtype, high=9), random(9, dtype=dtype, low=1, high=4)], {"fmod": fmod})
        for dtype in NUMBERS
        for fmod in (0, 1)
    ),
    Case("Mod", [[7, -7, 7, -7], [3, 3, -3, -3]], expected=[[1, 2, -2, -1]]),
    Case("Mod", [[7, -7, 7, -7], [3, 3, -3, -3]], {"fmod": 1}, expected=[[1, -1, 1, -1]]),
    Case("Mod", [np.float32(SPECIALS)[:, None], SPECIALS]),
    Case("Mod", [[LOWEST], [-1]], expected=[[0]]),
    Case("Mod", [[1], [0]], error="divided by zero"),
    Case("Mod", [[1], [1]], {"fmod": 2}, error="fmod must be"),
)

test_errors = table(
    Case("Add", [ramp(2, 3), ramp(4)], error="broadcast"),
    Case("Add", [[1.0], [1]], error="int64"),
)


def test_sizes_flow_through_arithmetic():
    graph = model(
        """(float[N,6] x) => (float[?,?] y) {
            s = Shape(x)  a = Mul(s, scale)  b = Div(a, divisor)  c = Neg(b)  d = Sub(zero, c)
            e = Max(d, zero)  f = Cast<to=7>(e)  y = Reshape(x, f) }""",
        scale=[2, 1],
        divisor=[1, 2],
        zero=0,
    )
    assert_model(graph, {"x": ramp(5, 6)})


def test_a_result_does_not_overwrite_another_view_of_its_input():
    graph = model(
        "(float[70,70] x) => (float[70,70] y) { a = Exp(x) t = Transpose(a) b = Sub(a, t) y = Abs(b) }"
    )
    assert_model(graph, {"x": random(70, 70)})


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_any_strides(data):
    """Each operand is a slice of a transposed tensor, and may broadcast."""
    shape = data.draw(
        st.lists(st.sampled_from([1, 2, 3, 17, 40]), min_size=1, max_size=4).filter(
            lambda s: np.prod(s) < 9000
        )
    )
    dtype, name = data.draw(
        st.sampled_from([(np.float32, "float"), (np.int16, "int16"), (np.float64, "double")])
    )
    feeds, constants, nodes, views = {}, {}, [], []
    for x in "ab":
        sizes = [data.draw(st.sampled_from([size, size, 1])) for size in shape]
        steps = [data.draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
        perm = data.draw(st.permutations(range(len(shape))))
        whole = random(
            *(size * abs(step) for size, step in zip(sizes, steps, strict=True)), dtype=dtype, seed=ord(x)
        )
        feeds[x] = np.ascontiguousarray(whole.transpose(np.argsort(perm)))
        views.append(whole[tuple(slice(None, None, step) for step in steps)])
        constants |= {
            f"{x}_starts": [0 if step > 0 else -1 for step in steps],
            f"{x}_ends": [step * 10**6 for step in steps],
            f"{x}_steps": steps,
        }
        nodes.append(
            f"{x}t = Transpose<perm={list(perm)}>({x}) {x}v = Slice({x}t, {x}_starts, {x}_ends, , {x}_steps)"
        )
    tensor = f"{name}[{','.join('?' * len(shape))}]"
    graph = model(
        f"({tensor} a, {tensor} b) => ({tensor} y) {{ {' '.join(nodes)} y = Sub(av, bv) }}", **constants
    )
    assert_model(graph, feeds, views[0] - views[1], rtol=0, atol=0)


CHAINS = {
    "multiply and add": "a = Mul(x, row) b = Add(a, column) y = Relu(b)",
    "numbers": "a = Mul(x, three) b = Sub(half, a) c = Div(b, three) d = Clip(c, , half) y = Pow(d, two)",
    "a shared value": "a = Mul(x, x) b = Add(a, x) c = Tanh(b) d = Mul(c, a) y = Sub(d, b)",
    "a small branch": "a = Abs(column) b = Add(a, half) c = Sqrt(b) d = Div(x, c) y = Max(d, c)",
    "a slope": "a = Sigmoid(row) b = PRelu(x, a) y = Neg(b)",
    "an outer product": "a = Exp(column) b = Sigmoid(row) y = Mul(a, b)",
    "a size": "n = Size(x) f = Cast<to=1>(n) r = Sqrt(f) a = Div(x, r) y = Erf(a)",
}


@pytest.mark.parametrize("rows", [1, 3, 900])
@pytest.mark.parametrize("chain", CHAINS)
def test_chains(chain, rows):
    graph = model(
        f"(float[N,24] x, float[N,1] column) => (float[N,24] y) {{ {CHAINS[chain]} }}",
        row=random(24), half=0.5, two=2.0, three=3.0,
    )  # fmt: skip
    assert_model(graph, {"x": random(rows, 24), "column": random(rows, 1)})


def test_threads_do_not_change_a_bit():
    graph = model(
        "(float[N,37] x) => (float[N,37] y) { a = Mul(x, w) b = Add(a, x) c = Gelu(b) y = Exp(c) }",
        w=random(37),
    )
    feeds = {"x": random(9001, 37)}
    assert_same(load(graph, threads=3).run(None, feeds), load(graph, threads=1).run(None, feeds), 0, 0)


def spread(dtype, seed, count=203):
    """Over the whole range, with its ends and small values. The count fills vectors and leaves a rest."""
    info, rng = np.iinfo(dtype), np.random.default_rng(seed)
    values = rng.integers(info.min, info.max, count, dtype, endpoint=True)
    ends = np.array([info.min, info.max, 1, 2, 7, -1 if info.min else 3], dtype)
    return np.where(rng.random(count) < 0.5, rng.choice(ends, count), values)


def exactly(op, function, dtype, attributes=None):
    """Against Python's integers, wrapped around."""
    a, b = spread(dtype, 1), spread(dtype, 2)
    b[b == 0] = 5
    wide = [function(x, y) % 2**64 for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    return Case(op, [a, b], attributes or {}, expected=[np.array(wide, np.uint64).astype(dtype)])


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


test_integers_in_their_own_types = table(
    case
    for dtype in SIGNED + UNSIGNED
    for case in [
        exactly("Mul", lambda a, b: a * b, dtype),
        exactly("Div", quotient, dtype),
        exactly("Mod", lambda a, b: a % b, dtype),
        exactly("Mod", lambda a, b: a - quotient(a, b) * b, dtype, {"fmod": 1}),
        Case("Div", [spread(dtype, 1), (np.arange(203) != 77).astype(dtype)], error="divided by zero"),
        *(Case(op, [spread(dtype, 1), spread(dtype, 2)]) for op in ["Max", "LessOrEqual"]),
        *(Case(op, [spread(dtype, 1)]) for op in ["Abs", "Sign"]),
        Case("Clip", [spread(dtype, 1), dtype(2), dtype(100)]),
        Case("ReduceMin", [spread(dtype, 1).reshape(29, 7).T, [1]]),
    ]
)

test_doubles_at_their_limits = table(
    Case("Sign", [np.float64([*SPECIALS, 5e-324, -5e-324, 1e308])]),
    Case("Clip", [np.float64(SPECIALS), np.float64(-1), np.float64(0)]),
)
