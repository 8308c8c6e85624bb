"""Models that ONNX Runtime's tools have rewritten into its own operators, against the originals."""

import warnings

import onnx
import onnxruntime
import pytest

import lissom
from bench import answers
from bench.corpus import CASES
from bench.engines import ENGINES, load_reference
from bench.inputs import sentence
from support.blocked import NCHWC, native_block_size, optimised, with_blocked_convolutions
from support.ort_format import convert


def assert_same_answers(original, rewritten, operators, all_feeds):
    graph = onnx.load(rewritten).graph
    assert operators <= {node.op_type for node in graph.node if node.domain == "com.microsoft"}
    ours, theirs = ENGINES["lissom"]()(rewritten, 2), load_reference(original)
    for feeds in all_feeds:
        assert answers.fault(ours(feeds), theirs(feeds)) is None


@pytest.mark.parametrize("multi_head", [False, True])
def test_transformer_optimiser(multi_head, tmp_path):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    original, rewritten = CASES["minilm-16"].build().model, tmp_path / "model.onnx"
    model = optimizer.optimize_model(str(original), "bert", 12, 384, options, opt_level=0)
    model.save_model_to_file(str(rewritten))

    padded = sentence(19, 3)
    padded["attention_mask"][1, 11:] = 0
    operators = {"MultiHeadAttention" if multi_head else "Attention", "SkipLayerNormalization", "BiasGelu"}
    assert_same_answers(original, rewritten, operators | {"EmbedLayerNormalization"}, [sentence(1), padded])


def test_transformer_optimiser_and_then_quantiser(tmp_path):
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers import optimizer

    original, fused, quantized = CASES["minilm-16"].build().model, tmp_path / "a.onnx", tmp_path / "b.onnx"
    optimizer.optimize_model(str(original), "bert", 12, 384, opt_level=0).save_model_to_file(str(fused))
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    # Without `reduce_range`, ONNX Runtime's own sums saturate on some CPUs.
    quantize_dynamic(fused, quantized, reduce_range=True, extra_options=extra)
    assert {"QEmbedLayerNormalization", "QAttention"} <= {n.op_type for n in onnx.load(quantized).graph.node}

    padded = sentence(19, 3)
    padded["attention_mask"][1, 11:] = 0
    ours = ENGINES["lissom"]()(quantized, 2)
    theirs, exact = load_reference(quantized), load_reference(original)
    for feeds in sentence(1), padded:
        assert answers.fault(ours(feeds), theirs(feeds), exact(feeds)) is None


@pytest.mark.parametrize(("name", "operator"), [("ocr-read", "FusedConv"), ("minilm-16", "BiasGelu")])
def test_saved_optimised_graph(name, operator, tmp_path):
    case = CASES[name].build()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    onnxruntime.InferenceSession(case.model, options)
    assert_same_answers(case.model, tmp_path / "model.onnx", {operator}, [case.feeds()])


def exported(name):
    return pytest.param(name, marks=pytest.mark.exported)


def assert_unblocked(file, case):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not show which")
        session = lissom.InferenceSession(file)
    assert answers.fault(session.run(None, case.feeds()), load_reference(case.model)(case.feeds())) is None
    assert session.operators().count("Conv") <= lissom.InferenceSession(case.model).operators().count("Conv")


@pytest.mark.parametrize(
    "name", ["ocr-read", *map(exported, ["ocr-detect", "mobilenet-v2", "yolo11n", "resnet50"])]
)
def test_blocked_layout(name, tmp_path):
    case = CASES[name].build()
    onnx.save(model := onnx.load(case.model), original := tmp_path / "original.onnx")  # without external data
    assert NCHWC in {node.domain for node in optimised(model, tmp_path / "blocked.onnx").graph.node}
    converted = convert(original, tmp_path, target_platform="amd64")[0]
    assert b"ReorderOutput" in converted.read_bytes()
    for file in tmp_path / "blocked.onnx", converted:
        assert_unblocked(file, case)


@pytest.mark.parametrize("name", ["ocr-read", *map(exported, ["ocr-detect", "mobilenet-v2", "yolo11n"])])
def test_blocks_of_another_cpu(name, tmp_path):
    case = CASES[name].build()
    basic = optimised(onnx.load(case.model), tmp_path / "basic.onnx", "ORT_ENABLE_BASIC")
    blocked = with_blocked_convolutions(basic, 24 - native_block_size())
    assert sum(node.op_type == "ReorderOutput" for node in blocked.graph.node) > 40
    onnx.save(blocked, tmp_path / "blocked.onnx")
    assert_unblocked(tmp_path / "blocked.onnx", case)
