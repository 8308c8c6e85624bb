"""Small models as ONNX Runtime's quantisers leave them, against ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as q
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.answers import relative_error
from bench.engines import load_reference
from support import assert_same, load, model, random


def convolutional():
    text = """(float[N,3,20,20] x) => (float[N,10] y) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, stem, stem_bias)
        b = Relu(a)
        c = Conv<pads=[1,1,1,1], group=16>(b, depthwise, stem_bias2)
        d = LeakyRelu<alpha=0.1>(c)
        e = Conv(d, pointwise)
        f = Add(e, b)
        gate = Sigmoid(f)
        g = Mul(f, gate)
        h = Concat<axis=1>(g, d)
        i = AveragePool<kernel_shape=[2,2], strides=[2,2]>(h)
        j = MaxPool<kernel_shape=[2,2]>(i)
        k = GlobalAveragePool(j)
        l = Flatten(k)
        m = Gemm<transB=1>(l, head, head_bias)
        y = Softmax(m)
    }"""
    shapes = {
        "stem": (16, 3, 3, 3),
        "depthwise": (16, 1, 3, 3),
        "pointwise": (16, 16, 1, 1),
        "head": (10, 32),
    }
    shapes |= {"stem_bias": (16,), "stem_bias2": (16,), "head_bias": (10,)}
    weights = {name: random(*shape, seed=i) / 3 for i, (name, shape) in enumerate(shapes.items())}
    return model(text, 21, **weights), lambda seed: {"x": random(2, 3, 20, 20, seed=seed)}


def transformer():
    text = """(int64[N,T] ids) => (float[N,T,64] y) {
        x = Gather(table, ids)
        queries = MatMul(x, wq)
        keys = MatMul(x, wk)
        values = MatMul(x, wv)
        turned = Transpose<perm=[0,2,1]>(keys)
        scores = MatMul(queries, turned)
        weights = Softmax(scores)
        attended = MatMul(weights, values)
        a = Add(attended, x)
        b = LayerNormalization(a, gain)
        c = MatMul(b, up)
        d = Add(c, up_bias)
        e = Relu(d)
        f = MatMul(e, down)
        y = Add(f, b)
    }"""
    shapes = {
        "wq": (64, 64),
        "wk": (64, 64),
        "wv": (64, 64),
        "up": (64, 96),
        "up_bias": (96,),
        "down": (96, 64),
    }
    weights = {name: random(*shape, seed=i) / 6 for i, (name, shape) in enumerate(shapes.items())}
    graph = model(text, 21, table=random(50, 64), gain=random(64) + 2, **weights)
    return graph, lambda seed: {"ids": random(2, 9, dtype=np.int64, low=0, high=50, seed=seed)}


class Samples(q.CalibrationDataReader):
    def __init__(self, feeds):
        self.rest = map(feeds, range(4))

    def get_next(self):
        return next(self.rest, None)


def dynamic(**options):
    return lambda source, target, _: q.quantize_dynamic(source, target, reduce_range=True, **options)


def static(form, **options):
    # Without `reduce_range`, ONNX Runtime's own sums saturate on some CPUs.
    return lambda source, target, feeds: q.quantize_static(
        source, target, Samples(feeds), quant_format=form, reduce_range=True, **options
    )


def weights_only(quantizer, *arguments, **options):
    def apply(source, target, _):
        work = quantizer(onnx.load(source), *arguments, **options)
        work.process()
        work.model.save_model_to_file(str(target))

    return apply


QDQ, OPERATORS = q.QuantFormat.QDQ, q.QuantFormat.QOperator
UNSIGNED = {"activation_type": q.QuantType.QUInt8}
BOTH = ("MatMul", "Gather")
# Rounded activations may differ by a step here and there.
STEPS, EXACT = 1e-2, 1e-5

# Only the input, the softmax and the output are real.
IN_INTEGERS = {"QuantizedConv": 3, "QuantizedMatMul": 1, "QuantizeLinear": 2, "DequantizeLinear": 2}

RECIPES = [
    (
        convolutional,
        dynamic(weight_type=q.QuantType.QUInt8),
        STEPS,
        {"FusedConvInteger": 3, "FusedMatMulInteger": 1},
    ),
    (convolutional, static(QDQ, per_channel=True), STEPS, IN_INTEGERS),
    (convolutional, static(QDQ, **UNSIGNED), STEPS, IN_INTEGERS),
    (convolutional, static(QDQ, activation_type=q.QuantType.QUInt16), STEPS, {"QuantizedConv": 0}),
    (
        convolutional,
        static(OPERATORS, per_channel=True, **UNSIGNED),
        STEPS,
        {"QuantizedConv": 2, "QLinearConv": 1, "QLinearAdd": 0},
    ),
    (transformer, dynamic(per_channel=True), STEPS, {"FusedMatMulInteger": 5, "Cast": 0, "Relu": 0}),
    (transformer, static(QDQ, per_channel=True), STEPS, {"QuantizedMatMul": 7, "MatMul": 0}),
    (
        transformer,
        static(OPERATORS, **UNSIGNED),
        STEPS,
        {"QLinearMatMul": 4, "QuantizedMatMul": 3, "QLinearSoftmax": 1},
    ),
    (
        transformer,
        weights_only(MatMulNBitsQuantizer, block_size=32, op_types_to_quantize=BOTH),
        EXACT,
        {"MatMulNBits": 5, "GatherBlockQuantized": 1},
    ),
    (
        transformer,
        weights_only(MatMulNBitsQuantizer, bits=8, block_size=16, is_symmetric=True),
        EXACT,
        {"MatMulNBits": 5},
    ),
    (
        transformer,
        weights_only(MatMulNBitsQuantizer, block_size=32, accuracy_level=4),
        STEPS,
        {"MatMulNBits": 5},
    ),
    (
        transformer,
        weights_only(MatMulNBitsQuantizer, block_size=32, quant_format=QDQ),
        EXACT,
        {"MatMulNBits": 5},
    ),
    (transformer, weights_only(MatMulBnb4Quantizer, MatMulBnb4Quantizer.FP4, 16), EXACT, {"MatMulBnb4": 5}),
    (transformer, weights_only(MatMulBnb4Quantizer, MatMulBnb4Quantizer.NF4, 64), EXACT, {"MatMulBnb4": 5}),
]


@pytest.mark.parametrize(("build", "quantize", "tolerance", "operators"), RECIPES)
def test_quantized_model(build, quantize, tolerance, operators, tmp_path):
    source, target = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    graph, feeds = build()
    graph.ir_version = 10
    onnx.save(graph, source)
    quantize(source, target, feeds)
    (expected,) = load_reference(target)(feeds(9))
    graph = onnx.load(target)
    for rewrite in (False, True):
        session = load(graph, rewrite, threads=1)
        (actual,) = session.run(None, feeds(9))
        assert relative_error(actual, expected) < tolerance
        assert_same(load(graph, rewrite, threads=2).run(None, feeds(9)), [actual], 0, 0)
    counts = Counter(session.operators())
    assert {name: counts[name] for name in operators} == operators
