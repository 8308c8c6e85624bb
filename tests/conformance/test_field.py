"""Valid models of the kinds that published runtimes got wrong or refused, each with its relatives.

Where values are given they were worked out from the operator's text. Other answers are onnx.reference's.
"""

import ml_dtypes
import numpy as np
import pytest

from support import Case, assert_model, load, model, ramp, random, table

INT32_MAX, INT64_MAX, INT64_MIN = 2**31 - 1, 2**63 - 1, -(2**63)
SIGNED = [np.int8, np.int16, np.int32, np.int64]


def f32(values):
    return np.array(values, np.float32)


def line(*values):
    """One channel of one 1-D image."""
    return f32(values).reshape(1, 1, -1)


def check(nodes, feeds, expected=None, opset=21, outputs="y", **constants):
    """Runs the nodes with the inputs' dimensions declared, and with them free."""
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    names = {"float32": "float", "float64": "double"}
    for free in (False, True):
        inputs = [
            names.get(value.dtype.name, value.dtype.name)
            + (f"[{','.join('?' if free else str(size) for size in value.shape)}]" if value.ndim else "")
            + f" {name}"
            for name, value in feeds.items()
        ]
        graph = model(f"({', '.join(inputs)}) => ({outputs}) {{ {nodes} }}", opset, **constants)
        assert_model(graph, feeds, expected, atol=1e-5)


# Padding is not always a window's own.


def test_explicit_zeros_take_part_in_a_maximum():
    expected = np.pad(f32([[-1, -2], [-5, -6]]), 1).reshape(1, 1, 4, 4)
    nodes = "p = Pad(x, pads)  y = MaxPool<kernel_shape = [3, 3]>(p)"
    check(nodes, {"x": -1 - ramp(1, 1, 4, 4)}, expected, 13, pads=[0, 0, 1, 1, 0, 0, 1, 1])


def test_explicit_zeros_count_in_an_average_where_its_own_pads_do_not():
    nodes = "p = Pad(x, pads)  y = AveragePool<kernel_shape = [2], pads = [0, 1]>(p)"
    check(nodes, {"x": line(2, 4)}, line(1, 3, 4), pads=[0, 0, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "window", ["", "<pads = [1, 0, 0, 1]>", '<auto_pad = "SAME_UPPER", strides = [2, 2]>']
)
@pytest.mark.parametrize(
    ("pad", "pads"),
    [
        ("Pad(x, pads)", [0, 0, 1, 2, 0, 0, 0, 1]),
        ("Pad(x, pads)", [1, 0, 1, 1, 0, 0, 1, 1]),
        ("Pad(x, pads, one)", [0, 0, 1, 1, 0, 0, 1, 1]),
        ('Pad<mode = "reflect">(x, pads)', [0, 0, 1, 1, 0, 0, 1, 1]),
        ('Pad<mode = "edge">(x, pads)', [0, 0, 1, 1, 0, 0, 1, 1]),
    ],
)
def test_pad_then_conv(pad, pads, window):
    constants = {"pads": pads, "one": 1.0, "w": random(3, 2, 3, 3)}
    check(f"p = {pad}  y = Conv{window}(p, w)", {"x": random(1, 2, 6, 6)}, **constants)


def test_a_crop_cannot_become_conv_pads():
    x, w = random(1, 2, 6, 6), random(3, 2, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x[:, :, 1:, :4], (3, 3), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", windows, w)
    check("p = Pad(x, pads)  y = Conv(p, w)", {"x": x}, expected, 13, pads=[0, 0, -1, 0, 0, 0, 0, -2], w=w)


SAME_LOWER = {"auto_pad": "SAME_LOWER", "count_include_pad": 1}
SAME_UPPER = {"auto_pad": "SAME_UPPER", "count_include_pad": 1}
CEIL = {"ceil_mode": 1, "kernel_shape": [2], "pads": [1, 1], "strides": [2]}
DILATED = {"auto_pad": "SAME_UPPER", "dilations": [2]}

test_windows = table(
    # Pads on both sides count.
    Case(
        "AveragePool", [line(3, 6, 9, 12)], SAME_LOWER | {"kernel_shape": [3]}, 19, expected=line(3, 6, 9, 7)
    ),
    Case("AveragePool", [line(2, 4, 6)], SAME_LOWER | {"kernel_shape": [2]}, 19, expected=line(1, 3, 5)),
    Case("AveragePool", [line(2, 4, 6)], SAME_UPPER | {"kernel_shape": [2]}, 19, expected=line(3, 5, 3)),
    # A window that starts in the end pad is dropped.
    Case("MaxPool", [line(-5, -1, -4, -3, -2)], CEIL, 22, expected=line(-5, -1, -2)),
    Case("AveragePool", [line(-5, -1, -4, -3, -2)], CEIL, 22, expected=line(-5, -2.5, -2.5)),
    Case("LpPool", [line(5, 3, 4, 6, 8)], CEIL, 22, expected=line(5, 5, 10)),
    # SAME pads follow the dilated kernel.
    Case("Conv", [random(1, 2, 6, 7), random(2, 2, 3, 3)], DILATED | {"dilations": [2, 2]}, 11, atol=1e-5),
    Case("Conv", [line(1, 2, 3, 4), line(1, 10, 100)], DILATED, 11, expected=line(310, 420, 31, 42)),
    Case("MaxPool", [line(4, 1, 2, 3)], DILATED | {"kernel_shape": [2]}, 12, expected=line(1, 4, 3, 2)),
    # Every float type is allowed.
    [
        Case(op, [random(1, 2, 4, 4, dtype=dtype), random(2, 2, 2, 2, dtype=dtype)], opset=11, atol=atol)
        for op in ("Conv", "ConvTranspose")
        for dtype, atol in ((np.float64, None), (np.float16, 2e-3))
    ],
    # Any axis may be interpolated.
    [
        Case("Resize", [random(2, 2, 2, 2), None, f32(scales)], {"mode": mode}, 13)
        for scales in ([1, 2, 2, 2], [2, 1, 1, 1], [1.5, 2, 1, 0.5])
        for mode in ("linear", "cubic", "nearest")
    ],
)


# Products, and what lies around them.


@pytest.mark.parametrize("perm", [[0, 1], [1, 0], [0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 1, 0]])
def test_only_some_permutations_transpose_a_matrix(perm):
    x, constants = random(*[3] * len(perm)), {"w": random(3, 3, seed=1), "b": random(3)}
    for product in ("MatMul(t, w)", "MatMul(w, t)"):
        check(
            f"t = Transpose<perm = {perm}>(x)  m = {product}  y = Add(m, b)", {"x": x}, None, 13, **constants
        )


@pytest.mark.parametrize("op", ["Add", "Mul", "Sub", "Div"])
@pytest.mark.parametrize(
    ("columns", "shape"),
    [(1, (1, 5)), (1, (5,)), (2, (2, 1)), (2, (1, 1, 2)), (2, (3, 2, 2)), (2, (1, 1, 1))],
)
def test_what_follows_a_product_may_widen_it(op, columns, shape):
    a, b, c = random(2, 3), random(3, columns), random(*shape, low=1, high=2)
    nodes = f"m = MatMul(a, b)  y = {op}(m, c)"
    check(nodes, {"a": a, "b": b, "c": c}, opset=11)
    check(nodes, {"a": a, "c": c}, opset=11, b=b)
    check(nodes, {"a": a}, opset=11, b=b, c=c)


@pytest.mark.parametrize("op", ["Add", "Mul"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 1, 1), (3, 1, 1, 1), (1, 1, 3, 1, 1), (2, 3, 3, 3)])
def test_what_follows_a_convolution_is_not_always_by_channel(op, shape):
    constants = {"w": random(3, 2, 1, 1), "c": random(*shape)}
    check(f"m = Conv(x, w)  y = {op}(m, c)", {"x": random(1, 2, 3, 3)}, **constants)


test_empty = table(
    Case("MatMul", [random(0, 3), random(3)], opset=13, expected=np.zeros(0, np.float32)),
    Case("MatMul", [random(3), random(3, 0)], expected=np.zeros(0, np.float32)),
    Case("MatMul", [random(2, 0), random(0, 3)], expected=np.zeros((2, 3), np.float32)),
    Case("MatMul", [random(0), random(0)], expected=0.0),
    Case("Gemm", [random(2, 0), random(0, 2), [1.0, 2.0]], expected=f32([[1, 2], [1, 2]])),
    [
        Case(op, [random(0)], opset=13, expected=f32([neutral]))
        for op, neutral in {
            "ReduceSum": 0,
            "ReduceL1": 0,
            "ReduceL2": 0,
            "ReduceSumSquare": 0,
            "ReduceProd": 1,
            "ReduceMax": -np.inf,
            "ReduceMin": np.inf,
            "ReduceLogSum": -np.inf,
            "ReduceLogSumExp": -np.inf,
        }.items()
    ],
    # Omitted axes act as empty axes. What is done to each element is still done.
    [
        Case(op, [[-2.0, 3.0], *axes], {"noop_with_empty_axes": 1}, 18, expected=f32(expected))
        for op, expected in {"ReduceSum": [-2, 3], "ReduceL1": [2, 3], "ReduceSumSquare": [4, 9]}.items()
        for axes in ([], [np.zeros(0, np.int64)])
    ],
    Case("ReduceSum", [ramp(2, 3)], {"noop_with_empty_axes": 1}, 13, expected=ramp(2, 3)),
)


# Types keep their own arithmetic, in kernels and in folding.


@pytest.mark.parametrize(
    ("through", "x", "expected"),
    [
        (10, [2049, 2051, 70000, -70000], [2048, 2052, np.inf, -np.inf]),
        (16, [257, 259], [256, 260]),
        (6, [1.75, -1.75], [1, -1]),
        (9, [0, -0.5, 3], [0, 1, 1]),
    ],
)
def test_a_cast_through_a_narrower_type_rounds(through, x, expected):
    nodes = f"t = Cast<to = {through}>(x)  y = Cast<to = 1>(t)"
    check(nodes, {"x": f32(x)}, f32(expected), 13)
    check(nodes, {}, f32(expected), 13, x=f32(x))


def test_a_cast_like_a_computed_half_does_not_round_beside_arithmetic():
    """ONNX Runtime adds halves in float32, and drops the casts to and from them."""
    nodes = "like = Neg(h)  t = CastLike(x, like)  u = Add(t, like)  y = Cast<to = 1>(u)"
    check(nodes, {"x": f32([2049, 2051]), "h": np.float16([2048])}, f32([1, 3]))


def test_halves_are_quantised_by_a_division_of_halves():
    """The quotient is 82.52, which as a half is 82.5."""
    feeds = {"x": np.float16([8.25])}
    check("y = QuantizeLinear(x, s, z)", feeds, np.int8([82]), 23, s=np.float16(0.1), z=np.int8(0))


def test_sizes_cast_through_a_narrower_type_wrap():
    check("s = Shape(x)  t = Cast<to = 2>(s)  y = Cast<to = 7>(t)", {"x": ramp(257)}, [[1]])


def test_arithmetic_on_sizes_rounds_as_its_operators_do():
    nodes = "s = Shape(x)  n = Neg(s)  d = Sub(two, s)  y = Div(n, two)  z = Div(d, two)  m = Mod(n, two)"
    check(nodes, {"x": ramp(7)}, [[-3], [-2], [1]], outputs="y, z, m", two=2)


def signs(dtype):
    return [np.array([11, -11, 11, -11], dtype), np.array([4, 4, -4, -4], dtype)]


WIDE = [2**31, -(2**31) - 1, 2**32 + 5, -(2**32) - 5, 2**32 - 1, 7]
BEYOND_DOUBLE = np.array([2**53, 2**53 + 1])

test_integers = table(
    [Case("Div", signs(dtype), opset=14, expected=np.array([2, -2, -2, 2], dtype)) for dtype in SIGNED],
    [Case("Mod", signs(dtype), opset=13, expected=np.array([3, 1, -1, -3], dtype)) for dtype in SIGNED],
    [Case("Mod", signs(dtype), {"fmod": 1}, expected=np.array([3, -3, 3, -3], dtype)) for dtype in SIGNED],
    Case("Clip", [WIDE, -50, 50], opset=13, expected=[[50, -50, 50, -50, 50, 7]]),
    Case("Max", [WIDE, 50], expected=[[2**31, 50, 2**32 + 5, 50, 2**32 - 1, 50]]),
    Case("Clip", [BEYOND_DOUBLE, 2**53 + 1], expected=[[2**53 + 1] * 2]),
    Case("Less", [BEYOND_DOUBLE, 2**53 + 1], expected=[[True, False]]),
    Case("ArgMax", [BEYOND_DOUBLE], expected=[[1]]),
    Case("ReduceMax", [BEYOND_DOUBLE], expected=[[2**53 + 1]]),
    Case("ReduceSum", [BEYOND_DOUBLE], expected=[[2**54 + 1]]),
    Case("CumSum", [BEYOND_DOUBLE, 0], expected=[[2**53, 2**54 + 1]]),
    Case("TopK", [BEYOND_DOUBLE, [1]], outputs=2, expected=[[2**53 + 1], [1]]),
    Case("MatMul", [BEYOND_DOUBLE, [0, 1]], expected=2**53 + 1),
    Case("Pow", [[3], [39]], expected=[[3**39]]),
    Case("Greater", [np.array([2**63], np.uint64), np.uint64(1)], expected=[[True]]),
)


# Defaults and orders that the text fixes.

TIED = [5.0, 9.0, 5.0, 9.0, 1.0, 5.0]

test_defaults_and_orders = table(
    # Stepping backward, the largest integer also means "to the start".
    [
        Case(
            "Slice",
            [ramp(4), *np.array([[-1], [end], [0], [-1]], dtype)],
            opset=13,
            expected=f32([3, 2, 1, 0]),
        )
        for end, dtype in [
            (INT64_MAX, np.int64),
            (INT64_MIN, np.int64),
            (INT32_MAX, np.int32),
            (INT32_MAX, np.int64),
        ]
    ],
    Case("Slice", [ramp(4), [-1], [100], [0], [-1]], expected=np.zeros(0, np.float32)),
    Case("Slice", [ramp(4), [-1], [INT64_MIN], [0], [INT64_MIN]], expected=f32([3])),
    # Before opset 13 the axis defaults to 1, and covers all later ones.
    Case(
        "Softmax", [np.ones((2, 4, 2), np.float32)], opset=11, expected=np.full((2, 4, 2), 1 / 8, np.float32)
    ),
    Case(
        "Softmax", [np.ones((2, 4, 2), np.float32)], opset=13, expected=np.full((2, 4, 2), 1 / 2, np.float32)
    ),
    Case(
        "LogSoftmax",
        [np.ones((1, 4, 2), np.float32)],
        opset=11,
        expected=np.full((1, 4, 2), -np.log(8), np.float32),
    ),
    Case("Hardmax", [ramp(1, 2, 2)], opset=11, expected=f32([[[0, 0], [0, 1]]])),
    # Ties keep the order of their indices.
    Case("TopK", [TIED, [4]], opset=11, outputs=2, expected=[[9.0, 9.0, 5.0, 5.0], [1, 3, 0, 2]]),
    Case("TopK", [TIED, [3]], {"largest": 0}, outputs=2, expected=[[1.0, 5.0, 5.0], [4, 0, 2]]),
    Case(
        "TopK",
        [np.zeros(300, np.float32), [40]],
        outputs=2,
        expected=[np.zeros(40, np.float32), np.arange(40)],
    ),
    Case("ArgMax", [TIED], expected=[[1]]),
    Case("ArgMax", [TIED], {"select_last_index": 1}, expected=[[3]]),
    Case("MaxPool", [line(7, 7, 7)], {"kernel_shape": [2]}, outputs=2, expected=[line(7, 7), [[[0, 1]]]]),
)

LEVEL, ONES, BIAS = np.full((1, 256), 1234, np.float32), np.ones(256, np.float32), random(256)

test_no_variance_gives_the_bias = table(
    Case("LayerNormalization", [LEVEL, ONES, BIAS], opset=17, expected=BIAS[None]),
    Case(
        "InstanceNormalization", [LEVEL[None], [1.0], [0.5]], expected=np.full((1, 1, 256), 0.5, np.float32)
    ),
    Case(
        "GroupNormalization", [LEVEL[..., None], ONES, BIAS], {"num_groups": 2}, expected=BIAS[None, :, None]
    ),
)


def test_no_variance_gives_the_bias_when_spelt_out():
    nodes = """
        mean = ReduceMean<axes = [-1]>(x)  d = Sub(x, mean)  squares = Pow(d, two)
        variance = ReduceMean<axes = [-1]>(squares)  safe = Add(variance, epsilon)  deviation = Sqrt(safe)
        n = Div(d, deviation)  scaled = Mul(n, g)  y = Add(scaled, b)"""
    check(nodes, {"x": LEVEL}, BIAS[None], 13, two=2.0, epsilon=1e-5, g=ONES, b=BIAS)


# Quantisation.


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_no_zero_point_does_not_mean_unsigned(dtype):
    nodes, q = "d = DequantizeLinear(q, scale)  y = Reshape(d, shape)", np.array([-100, -1, 0, 90], dtype)
    check(nodes, {}, f32([[-50, -0.5], [0, 45]]), q=q, scale=0.5, shape=[2, 2])
    check(nodes, {"q": q}, f32([[-50, -0.5], [0, 45]]), scale=0.5, shape=[2, 2])


A, B = np.array([[9, 4, 7], [30, 2, 11]], np.uint8), np.array([[1, -2], [3, 4], [-5, 6]], np.int8)

test_quantisation = table(
    # Round first, to even, and then add the zero point.
    [
        Case(
            "QuantizeLinear",
            [[1.0, 3, 5, -1, -3, -5], 2.0, np.array(1, dtype)],
            opset=opset,
            expected=np.array([1, 3, 3, 1, -1, -1], dtype),
        )
        for dtype, opset in ((np.int8, 13), (np.int16, 21), (ml_dtypes.int4, 21))
    ],
    # A zero point for each row of A, or each column of B.
    Case(
        "MatMulInteger",
        [A, B, np.array([4, 12], np.uint8)],
        opset=10,
        expected=np.array([[-10, 8], [-7, -82]], np.int32),
    ),
    Case(
        "MatMulInteger",
        [A, B, None, np.array([1, -2], np.int8)],
        expected=np.array([[-34, 80], [-62, 100]], np.int32),
    ),
    # Pairs of products do not saturate at 16 bits.
    Case(
        "MatMulInteger",
        [np.full((1, 64), 255, np.uint8), np.full((64, 1), -128, np.int8)],
        expected=np.array([[-255 * 128 * 64]], np.int32),
    ),
)

# The batch may come first.
test_recurrent_layout = table(
    Case(
        op,
        [random(2, 3, 2), random(1, gates * 4, 2), random(1, gates * 4, 4)],
        {"hidden_size": 4, "layout": 1},
        14,
        outputs=2,
    )
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1))
)


# Loops.


@pytest.mark.parametrize(
    ("trips", "start", "count"), [(0, True, 0), (-1, True, 0), (3, False, 0), (3, True, 3)]
)
def test_a_loop_of_no_trips_has_empty_scan_outputs(trips, start, count):
    nodes = """
        last, y, z = Loop(trips, start, x)<body = body(int64 i, bool go, float[2] state)
            => (bool go_on, float[2] next, int64 seen, float[2] row) {
          go_on = Identity(go)  next = Add(state, state)  seen = Identity(i)  row = Identity(x)
        }>"""
    x = f32([2, -3])
    expected = [x * 2**count, np.arange(count), np.tile(x, (count, 1))]
    check(nodes, {"x": x, "trips": trips}, expected, 13, "last, y, z", start=start)
    check(nodes, {"x": x}, expected, 13, "last, y, z", start=start, trips=trips)


@pytest.mark.parametrize(("flag", "expected"), [(True, [2, -3]), (False, [-2, 3])])
def test_a_branch_in_a_loop_hands_back_its_state(flag, expected):
    nodes = """
        y = Loop(trips, start, x)<body = body(int64 i, bool go, float[] state) => (bool go_on, float[] next) {
          go_on = Identity(go)
          next = If(flag)<
            then_branch = keeps() => (float[] kept) { kept = Identity(state) },
            else_branch = negates() => (float[] negated) { negated = Neg(state) }>
        }>"""
    check(nodes, {"x": f32([2, -3]), "flag": flag}, f32(expected), 13, trips=3, start=True)


def test_a_loop_may_swap_its_states():
    nodes = """
        y, z = Loop(trips, start, a, b)<body = body(int64 i, bool go, float[] p, float[] q)
            => (bool go_on, float[] next_p, float[] next_q) {
          go_on = Identity(go)  next_p = Identity(q)  next_q = Identity(p)
        }>"""
    check(nodes, {"a": f32([1]), "b": f32([2, 3])}, [[2.0, 3.0], [1.0]], 13, "y, z", trips=3, start=True)


test_odd_nodes_that_onnxruntime_runs = table(
    Case("Pow", [[-np.inf, -0.0, 4.0], 0.5], expected=f32([np.inf, 0, 2])),
    Case("Pow", [[-np.inf, -0.0, 4.0], -0.5], expected=f32([0, np.inf, 0.5])),
    Case("Gemm", [[1.0, 2.0], ramp(2, 3)], opset=13, expected=f32([[6, 9, 12]])),
    Case("Cast", [np.array([np.nan, 4], ml_dtypes.float8_e8m0fnu)], {"to": 7}, expected=[[0, 4]]),
    Case("Softmax", [f32([])], opset=10, expected=f32([])),
    Case("Cast", [[".5", "-1.5", "9"]], {"to": 22}, expected=np.array([1, -2, -7], ml_dtypes.int4)),
)


def test_empty_constants_of_other_sizes_may_join_a_free_input():
    text = """(float[?,?,?] x) => (float[] y) <float[3,0,1] a = {}, float[0,2,1] b = {}> {
        y = Concat<axis = -1>(a, x, b) }"""
    assert load(model(text)).run(None, {"x": np.zeros((0, 2, 2), np.float32)})[0].shape == (3, 0, 4)


def test_empty_pieces_leave_no_unwritten_room_in_a_concat():
    pieces = {"a": np.zeros((1, 5, 0), np.float32), "b": np.zeros((0, 4, 2), np.float32)}
    check("y = Concat<axis = -1>(a, b)", pieces, pieces["b"])
