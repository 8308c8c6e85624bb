"""Models that ONNX Runtime's tools have rewritten into its own operators, against the originals."""

import onnx
import onnxruntime
import pytest

from bench import answers
from bench.corpus import CASES
from bench.engines import ENGINES, load_reference
from bench.inputs import sentence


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


@pytest.mark.parametrize(("name", "operator"), [("ocr-read", "FusedConv"), ("minilm-16", "BiasGelu")])
def test_saved_optimised_graph(name, operator, tmp_path):
    case = CASES[name].build()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    onnxruntime.InferenceSession(case.model, options)
    assert_same_answers(case.model, tmp_path / "model.onnx", {operator}, [case.feeds()])
