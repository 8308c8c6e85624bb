"""The published onnxruntime-extensions library, registered from Python."""

import pytest
from onnx import save

from clients.harness import ORACLE, PROGRAMS, from_pypi, on_both
from support import model

pytestmark = pytest.mark.client

VOCABULARY = "[PAD] [UNK] [CLS] [SEP] [MASK] the quick fox ##es jump , !".replace(" ", "\n")


def test_text_and_number_operators(tmp_path):
    graph = model(
        """(string[1] text, float[4] x)
        => (string[1] upper, int64[N] ids, int64[N] types, int64[N] mask, string[M] words, float[4] folded) {
            upper = ai.onnx.contrib.StringUpper(text)
            ids, types, mask = ai.onnx.contrib.BertTokenizer<vocab_file="", do_lower_case=1>(upper)
            where, words, size = ai.onnx.contrib.StringSplit(text, space, skip)
            negative, positive = ai.onnx.contrib.NegPos(x)
            folded = Sub(positive, negative) }""",
        opset=21,
        space=[" "],
        skip=[True],
    )
    graph.ir_version = 10
    graph.graph.node[1].attribute[0].s = VOCABULARY.encode()
    save(graph, tmp_path / "model.onnx")
    python = from_pypi("extensions", "onnxruntime-extensions==0.15.2", ORACLE)
    ours, theirs = on_both(python, PROGRAMS / "use_extensions.py", tmp_path / "model.onnx")
    assert ours == theirs
    assert ours[:2] == [["THE QUICK FOXES JUMP!"], [2, 5, 6, 7, 8, 9, 11, 3]] and ours[-1] == [1, 2, 3, 4]
