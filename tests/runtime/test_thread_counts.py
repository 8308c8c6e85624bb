"""Results are identical to the bit at every thread count, also at more threads than the machine has."""

import itertools
from random import Random

import numpy as np
import pytest

from graphs.builder import Builder
from graphs.motifs import MOTIFS
from support import assert_same, load, model, random
from support.models import keep_workers

MANY = 128


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def quantized_conv(groups, *filters):
    nodes = f"""s = Constant<value_float = 0.02>()  wide = Constant<value_float = 4.0>()
        z = Constant<value = uint8 {{128}}>()  zw = Constant<value = int8 {{0}}>()
        q = QuantizeLinear(x, s, z)  y = QLinearConv<group = {groups}>(q, s, z, w, s, zw, wide, z)"""
    return nodes, (1, 64, 80, 80), {"w": integers(np.int8, *filters)}


def weight_only(rows, accuracy):
    attributes = f"K = 1024, N = 2048, bits = 4, block_size = 32, accuracy_level = {accuracy}"
    weights = {"w": integers(np.uint8, 2048, 32, 16), "s": random(2048 * 32)}
    return f"y = com.microsoft.MatMulNBits<{attributes}>(x, w, s)", (rows, 1024), weights


def experts(rows):
    nodes = """r = MatMul(x, router)
        y = com.microsoft.QMoE<k = 3, block_size = 32>(x, r, up, s, "", down, s)"""
    up, scales = integers(np.uint8, 8, 512, 256), random(8, 512, 16) / 64
    return nodes, (rows, 512), {"router": random(512, 8), "up": up, "down": up[::-1].copy(), "s": scales}


def attention(queries, keys):
    cache = random(1, 4, keys, 64)
    return "y = Attention(x, k, v)", (1, 4, queries, 64), {"k": cache, "v": cache[:, :, ::-1].copy()}


# For each family of kernels: the nodes from x to y, the shape of x, and the weights.
FAMILIES = {
    "gemm": lambda: ("y = MatMul(x, w)", (301, 384), {"w": random(384, 515)}),
    "gemm of one row": lambda: ("y = MatMul(x, w)", (1, 1024), {"w": random(1024, 2050)}),
    "gemm of a matrix in place": lambda: ("y = MatMul(w, x)", (1024, 2050), {"w": random(3, 1024)}),
    "gemm of dot products": lambda: ("y = Gemm<transB = 1>(w, x)", (2050, 1027), {"w": random(5, 1027)}),
    "gemm in f64": lambda: (
        "d = Cast<to = 11>(x)  y = MatMul(d, w)",
        (301, 384),
        {"w": random(384, 515, dtype=np.float64)},
    ),
    "batched gemm": lambda: ("t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(x, t)", (7, 200, 128), {}),
    "convolution": lambda: ("y = Conv<strides = [2, 2]>(x, w)", (1, 32, 90, 90), {"w": random(96, 32, 3, 3)}),
    "transposed convolution": lambda: (
        "y = ConvTranspose<strides = [2, 2]>(x, w)",
        (1, 64, 50, 50),
        {"w": random(64, 32, 4, 4)},
    ),
    "winograd": lambda: ("y = Conv(x, w)", (1, 96, 58, 58), {"w": random(96, 96, 3, 3)}),
    "winograd on a line": lambda: ("y = Conv(x, w)", (1, 128, 2000), {"w": random(128, 128, 5)}),
    "depthwise": lambda: ("y = Conv<group = 96>(x, w)", (1, 96, 100, 100), {"w": random(96, 1, 5, 5)}),
    "pooling": lambda: ("y = AveragePool<kernel_shape = [3, 3]>(x)", (1, 64, 120, 120), {}),
    "pooling of planes": lambda: ("y = AveragePool<kernel_shape = [5, 5]>(x)", (1, 3, 500, 501), {}),
    "dilated convolution": lambda: (
        "c = Conv<dilations = [12, 12], pads = [12, 12, 12, 12]>(x, w)  y = Sigmoid(c)",
        (1, 96, 33, 33),
        {"w": random(65, 96, 3, 3)},
    ),
    "grid sampling": lambda: ("y = GridSample(x, g)", (3, 2, 50, 50), {"g": random(3, 201, 203, 2)}),
    "arg of columns": lambda: ("y = ArgMax<axis = 1>(x)", (3, 21, 20001), {}),
    "running sums": lambda: ("y = CumSum(x, axis)", (3, 100, 4001), {"axis": np.array(1)}),
    "row tiling": lambda: (
        "a = Conv(x, w)  b = Relu(a)  c = Conv<group = 48>(b, d)  y = Conv(c, p)",
        (1, 8, 256, 256),
        {"w": random(48, 8, 1, 1), "d": random(48, 1, 3, 3), "p": random(8, 48, 1, 1)},
    ),
    "int8 gemm": lambda: (
        "q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z)",
        (4000, 1024),
        {"w": integers(np.int8, 1024, 40)},
    ),
    "int8 convolution": lambda: quantized_conv(1, 64, 64, 3, 3),
    "int8 depthwise": lambda: quantized_conv(64, 64, 1, 5, 5),
    "weight-only gemm": lambda: weight_only(33, 1),
    "weight-only gemm of one row, in int8": lambda: weight_only(1, 4),
    "experts": lambda: experts(200),
    "experts of one token": lambda: experts(1),
    "attention": lambda: attention(300, 300),
    "attention of one query": lambda: attention(1, 4096),
    "recurrent": lambda: (
        'y = LSTM<hidden_size = 128, direction = "bidirectional">(x, w, r)',
        (24, 16, 128),
        {"w": random(2, 512, 128) / 8, "r": random(2, 512, 128) / 8},
    ),
    "linear attention": lambda: (
        """y, s = com.microsoft.LinearAttention
            <q_num_heads = 6, kv_num_heads = 6, update_rule = "linear">(x, x, x)""",
        (1, 70, 6 * 72),
        {},
    ),
    "causal convolution": lambda: (
        "y, s = com.microsoft.CausalConvWithState(x, w)",
        (2, 1500, 100),
        {"w": random(1500, 1, 4)},
    ),
    "element-wise": lambda: ("a = Erf(x)  b = Mul(a, x)  y = Tanh(b)", (1001, 1003), {}),
    "softmax": lambda: ("y = Softmax(x)", (2000, 1001), {}),
    "normalisation": lambda: ("y = LayerNormalization(x, w)", (2000, 1001), {"w": random(1001)}),
    "sum of columns": lambda: ("y = ReduceSum(x, axes)", (1001, 2000), {"axes": np.array([0])}),
    "sum of all": lambda: ("y = ReduceSum(x)", (2000, 1001), {}),
    "copy": lambda: ("t = Transpose(x)  y = Concat<axis = 1>(t, t)", (1000, 1001), {}),
    "resize": lambda: (
        'y = Resize<mode = "linear">(x, "", scales)',
        (1, 16, 200, 200),
        {"scales": np.array([1, 1, 1.7, 1.7], np.float32)},
    ),
    "top k": lambda: ("v, y = TopK(x, k)", (300, 2000), {"k": np.array([5])}),
    "fourier": lambda: ("y = DFT(x)", (300, 512, 1), {}),
}


@pytest.fixture(scope="module", autouse=True)
def one_pool():
    yield keep_workers(MANY)


def assert_same_bits(graph, feeds):
    """Returns the most tasks in a step at many threads."""
    __tracebackhide__ = True
    expected = load(graph, threads=1).run(None, feeds)
    for threads in (3, MANY):
        session = load(graph, threads=threads)
        assert_same(session.run(None, feeds), expected, 0, 0)
    return max((step.tasks for step in session.profile(feeds)), default=1)


@pytest.mark.parametrize("family", FAMILIES)
def test_kernel_family(family):
    nodes, shape, weights = FAMILIES[family]()
    graph = model(f"(float{list(shape)} x) => (y) {{ {nodes} }}", 23, **weights)
    assert assert_same_bits(graph, {"x": random(*shape)}) > 3, "the case is too small to be split further"


def large_graphs():
    for seed in itertools.count():
        builder, seeds = Builder(seed), Random(seed)
        if not builder.large:
            continue
        with np.errstate(all="ignore"):
            for _ in range(5):
                builder.add(MOTIFS, seeds.getrandbits(64))
        if builder.results:
            yield builder.finish()


def test_random_graphs():
    tasks = [assert_same_bits(graph, runs[0]) for graph, runs in itertools.islice(large_graphs(), 50)]
    assert sum(count > 3 for count in tasks) >= 10, "the graphs are too small to be split"
