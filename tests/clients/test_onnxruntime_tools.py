"""ONNX Runtime's Python tools and optimum's, on the shim and on ONNX Runtime: both must write the same."""

from collections import Counter

import numpy as np
import onnx
import pytest

from bench import answers
from bench.engines import ENGINES, load_reference
from bench.environments import hugging_face, installed
from clients import harness
from clients.harness import call, on_onnxruntime, on_shim
from support import model, random

pytestmark = pytest.mark.client

PROGRAMS = harness.PROGRAMS / "ort_tools"
CODES = {getattr(onnx.TensorProto, name) for name in ("INT8", "UINT8", "INT4", "UINT4")}

# With the number of Attention nodes that ONNX Runtime's optimiser makes of each.
TRANSFORMERS = {
    "minilm-sdpa": 6,
    "bert-eager": 2,
    "distilbert-sdpa": 2,
    "roberta-sdpa": 2,
    "whisper-sdpa": 6,
    "gpt2-eager": 0,
    "t5-eager": 0,
    "vit-sdpa": 0,
}

CONVOLUTIONS = """(float[batch_size,3,12,12] x) => (float[batch_size,16] y) {
    p = Pad(x, pads)  c = Conv(p, first)  n = BatchNormalization(c, gain, bias, mean, variance)  r = Relu(n)
    d = Conv<strides=[2,2]>(r, second)  s = Add(d, shift)  a = Relu(s)  g = GlobalAveragePool(a)
    f = Flatten(g)  k = Dropout(f)  m = MatMul(k, matrix)  y = Add(m, bias) }"""


@pytest.fixture(scope="module")
def exported():
    """The folder of the transformers' folders."""

    def export(folder):
        call(hugging_face(), PROGRAMS / "export_transformers.py", folder, *TRANSFORMERS)

    return installed("transformers", list(TRANSFORMERS), export)


def write_on_both(program, folder, source, *arguments):
    """The program's results on the shim and on ONNX Runtime. Its files go to `ours` and `theirs`."""
    results = []
    for name, run in (("ours", on_shim), ("theirs", on_onnxruntime)):
        (folder / name).mkdir()
        results.append(run(hugging_face(), PROGRAMS / program, source, folder / name, *arguments))
    return results


def operators(path):
    """Not the nodes that work on shapes or on constants alone, of which the engines merge different ones."""
    graph = onnx.load(path).graph
    known, counts = {"", *(tensor.name for tensor in graph.initializer)}, Counter()
    for node in graph.node:
        if node.op_type == "Shape" or known.issuperset(node.input):
            known.update(node.output)
        else:
            counts[node.op_type] += 1
    return counts


def fused_operators(path):
    nodes = onnx.load(path).graph.node
    return Counter(node.op_type for node in nodes if node.domain or "Normalization" in node.op_type)


def feeds_for(path):
    """Eight rows, of which one is padded. Caches hold three positions."""
    generator, feeds = np.random.default_rng(0), {}
    for value in onnx.load(path).graph.input:
        tensor = value.type.tensor_type
        shape = [size.dim_value or size_of(size.dim_param) for size in tensor.shape.dim]
        if tensor.elem_type == onnx.TensorProto.FLOAT:
            feeds[value.name] = generator.standard_normal(shape, np.float32)
        elif "mask" in value.name:
            feeds[value.name] = np.ones(shape, np.int64)
            feeds[value.name][1, -2:] = 0
        else:
            feeds[value.name] = generator.integers(2 if "type" in value.name else 100, size=shape)
    return feeds


def size_of(name):
    fixed = {"batch_size": 8, "num_channels": 3, "height": 32, "width": 32}
    return fixed.get(name) or sum(3 if "past" in term else 7 for term in name.split("+"))


def save_feeds(path, folder):
    np.savez(folder / "feeds.npz", **feeds_for(path))
    return folder / "feeds.npz"


def convolutions(folder):
    weights = {"first": random(16, 3, 3, 3), "second": random(16, 16, 3, 3) / 4, "matrix": random(16, 16)}
    vectors = dict(zip(["gain", "bias", "mean", "variance"], abs(random(4, 16)) + 0.5, strict=True))
    others = {"shift": random(16, 1, 1), "pads": np.array([0, 0, 1, 1] * 2)}
    source = model(CONVOLUTIONS, opset=17, **weights, **vectors, **others)
    for node in source.graph.node:
        node.name = node.output[0]
    onnx.save(source, folder / "model.onnx")
    return folder / "model.onnx"


def weights_of(path):
    """The codes in all initializers, whatever their names."""
    tensors = onnx.load(path).graph.initializer
    arrays = [onnx.numpy_helper.to_array(tensor) for tensor in tensors if tensor.data_type in CODES]
    arrays = sorted((array for array in arrays if array.size > 32), key=lambda a: (a.shape, a.tobytes()))
    return np.concatenate([array.ravel().astype(np.int16) for array in arrays])


def assert_quantised_alike(ours, theirs, original, folder, file="{}.onnx", ties=0):
    """The same nodes and weights, and results as close to those of the original.

    Folding rounds the floats differently, so that up to `ties` weights may get the neighbouring code.
    """
    floats = load_reference(original)(feeds_for(original))[:1]
    for method in theirs:
        paths = [folder / side / file.format(method) for side in ("ours", "theirs")]
        assert operators(paths[0]) == operators(paths[1]), method
        steps = abs(weights_of(paths[0]) - weights_of(paths[1]))
        assert steps.max() <= 1 and steps.sum() <= ties, method
        outputs = ([np.array(results[method], np.float32)] for results in (ours, theirs))
        assert answers.fault(*outputs, floats) is None, method


def test_static_and_dynamic_quantisation_of_convolutions(tmp_path):
    original = convolutions(tmp_path)
    methods = "dynamic", "static", "static-operators", "static-percentile"
    results = write_on_both("quantize.py", tmp_path, original, save_feeds(original, tmp_path), *methods)
    assert "BatchNormalization" not in operators(tmp_path / "ours/static.onnx")
    assert_quantised_alike(*results, original, tmp_path, ties=3)


def test_every_quantiser_on_a_transformer(exported, tmp_path):
    original = exported / "bert-eager/model.onnx"
    methods = "dynamic", "static", "2-bit", "4-bit", "4-bit-symmetric", "4-bit-qdq", "8-bit", "nf4"
    results = write_on_both("quantize.py", tmp_path, original, save_feeds(original, tmp_path), *methods)
    assert operators(tmp_path / "ours/4-bit.onnx")["MatMulNBits"] == 12
    assert_quantised_alike(*results, original, tmp_path)


def test_optimums_quantiser(exported, tmp_path):
    original = exported / "minilm-sdpa/model.onnx"
    results = write_on_both("optimum_quantize.py", tmp_path, original.parent, save_feeds(original, tmp_path))
    assert_quantised_alike(*results, original, tmp_path, "{}/model.onnx")


@pytest.fixture(scope="module")
def optimised(exported, tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimised")
    ours, theirs = write_on_both("optimum_optimize.py", folder, exported, "O2")
    assert ours == theirs
    return folder


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_optimums_optimiser(name, exported, optimised):
    attention = 0
    for original in (exported / name).glob("*.onnx"):
        file = f"{name}/O2/{original.stem}_optimized.onnx"
        ours, theirs = (fused_operators(optimised / side / file) for side in ("ours", "theirs"))
        assert ours == theirs != Counter()
        attention += ours["Attention"] + ours["MultiHeadAttention"]
        feeds = feeds_for(original)
        result = ENGINES["lissom"]()(optimised / "ours" / file, 1)(feeds)
        assert answers.fault(result, load_reference(optimised / "theirs" / file)(feeds)) is None
    assert attention == TRANSFORMERS[name]


def test_conversion_to_the_ort_format(tmp_path):
    original = convolutions(tmp_path)
    ours, theirs = write_on_both("convert_to_ort.py", tmp_path, original)
    assert ours == theirs and {"model.ort", "model.with_runtime_opt.ort"} < set(ours)
    feeds = feeds_for(original)
    for path in (tmp_path / "ours").glob("*.ort"):
        for run in (load_reference(path), ENGINES["lissom"]()(path, 1)):
            assert answers.fault(run(feeds), load_reference(original)(feeds)) is None
    required = (tmp_path / "ours/model.required_operators_and_types.config").read_text()
    assert 'Conv{"inputs": {"0": ["float"]}}' in required
