"""Reading and writing required_operators.config."""

import random
import re

import numpy as np
import onnx
import pytest

import lissom
from lissom._engine import Requirements
from support import model
from support import random as noise

PLAIN = """# Generated from model/s:
# - model.ort
ai.onnx;13;Add{"inputs": {"0": ["float", "int64_t"]}},Cast{"inputs": {"0": ["bool"]}, "outputs": {"0": ["float"]}},Reshape
ai.onnx;11,12;Relu
com.microsoft;1;FusedGemm
"""  # noqa: E501
ENTRIES = [
    "ai.onnx;11;Relu",
    "ai.onnx;12;Relu",
    'ai.onnx;13;Add{"inputs": {"0": ["float", "int64_t"]}},'
    'Cast{"inputs": {"0": ["bool"]}, "outputs": {"0": ["float"]}},Reshape',
    "com.microsoft;1;FusedGemm",
]


def read(*contents):
    requirements = Requirements()
    for content in contents:
        requirements.add_config(content.encode() if isinstance(content, str) else content, "ops.config")
    return requirements


def entries(requirements):
    return [line for line in requirements.config().splitlines() if not line.startswith("#")]


def surveyed(tmp_path, graph):
    onnx.save(graph, tmp_path / "model.onnx")
    requirements = Requirements()
    requirements.add_model(str(tmp_path / "model.onnx"))
    return requirements


SPELLINGS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "bom": PLAIN.encode("utf-8-sig"),
    "bom before an entry": PLAIN[PLAIN.index("ai.onnx") :].encode("utf-8-sig"),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "utf-32": PLAIN.encode("utf-32"),
    "latin-1 comment": f"# modèle\n{PLAIN}".encode("latin-1"),
    "spaces": re.sub(r"([;,{}\n])", r" \t\1  ", PLAIN),
    "no-break spaces": PLAIN.replace(" ", "\u00a0"),
    "comments": PLAIN.replace("\n", " # why; not, {this}\n\n   # indented\n"),
    "trailing separators": PLAIN.replace("Relu", "Relu,").replace("FusedGemm", "FusedGemm;"),
    "curly quotes": re.sub(r'"(\w+)"', "\u201c\\1\u201d", PLAIN),
    "end of file mark": PLAIN + "\x1a",
    "twice": (PLAIN.encode("utf-8-sig") * 2),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_reads_however_it_was_saved(spelling):
    assert entries(read(SPELLINGS[spelling])) == ENTRIES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# first\r\n\r\nai.onnx;13", "ops.config, line 3: expected ';' after the opset"),
        ("Add,Mul", "line 1: expected ';' after the domain"),
        ("ai.onnx;thirteen;Add", "an opset must be a whole number, not 'thirteen'"),
        ("ai.onnx;13;Add Mul", "expected ',' or the end of the line, but found 'Mul'"),
        ("ai.onnx;13;Add;Mul", "but found 'Mul'"),
        ('ai.onnx;13;Add{"inputs": {"0": ["float"]}', "but found the end of the line"),
        ('ai.onnx;13;Add{"inputs": {"0": ["flaot"]}}', "there is no type 'flaot'"),
        ('ai.onnx;13;Add{"input": {}}', "not 'input'"),
        ("!globally_allowed_type;float", "there is no directive"),
        ("!globally_allowed_types;float\n!globally_allowed_types;bool", "line 2: .* is given twice"),
        ('!globally_allowed_types;float\nai.onnx;13;Add{"inputs": {}}', "ops.config: it has both"),
        ("# lissom with: sving", "there is no feature 'sving'; the features are: .*saving"),
        ("ai.onnx;13;Add,Mull,add\nlissom;1;FusedConv", "no such operators: Mull, add, lissom::FusedConv"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(lissom.Error, match=message):
        read(text).select()


def test_damaged_files_are_read_or_refused():
    dice = random.Random(0)
    refused = 0
    for _ in range(2000):
        content = bytearray(PLAIN.encode(dice.choice(["utf-8", "utf-16"])))
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(content))
            content[at : at + dice.randint(0, 3)] = dice.choice([dice.randbytes(2), b"", b"{", b'"', b";"])
        try:
            requirements = read(bytes(content))
        except lissom.Error:
            refused += 1
        else:
            assert entries(read(requirements.config())) == entries(requirements)
    assert 100 < refused < 1900


def test_entries_accumulate():
    typed = 'ai.onnx;13;Add{{"inputs": {{"0": [{}]}}}}'.format
    assert entries(read(typed('"float"'), typed('"double"'))) == [typed('"double", "float"')]
    assert entries(read(typed('"float"'), "ai.onnx;14;Add")) == ["ai.onnx;13;Add", "ai.onnx;14;Add"]


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("ai.onnx;13;Cast,MatMul", "float16 text-casts wide-products"),
        ('ai.onnx;13;MatMul{"inputs": {"0": ["float"]}}', ""),
        ('ai.onnx;13;MatMul{"inputs": {"0": ["float", "int32_t"]}}', "wide-products"),
        ('ai.onnx;13;MatMul{"inputs": {"0": ["MLFloat16"]}}', "float16 text-casts"),
        ('ai.onnx;13;Cast{"inputs": {"0": ["float"]}}', "float16 text-casts"),
        ('ai.onnx;13;Cast{"inputs": {"0": ["float"]}, "outputs": {"0": ["bool"]}}', ""),
        ('ai.onnx;13;Cast{"inputs": {"0": ["float"]}, "outputs": {"0": ["std::string"]}}', "text-casts"),
        ("!globally_allowed_types;float,bool\nai.onnx;13;Cast,MatMul", ""),
        ("!globally_allowed_types;double\nai.onnx;13;Cast,MatMul", "wide-products"),
    ],
)
def test_types_decide_the_type_paths(text, features):
    kept = set(read(text).select().features())
    assert kept & {"float16", "text-casts", "wide-products"} == set(features.split())


def test_allowed_types_do_not_narrow_another_file():
    narrow = "!globally_allowed_types;float\nai.onnx;13;Add"
    assert "wide-products" in read(narrow, "ai.onnx;13;MatMul").select().features()
    assert "wide-products" in read("ai.onnx;13;MatMul", narrow).select().features()


def test_no_operators_may_mean_all():
    directive = "!no_ops_specified_means_all_ops_are_required\n"
    assert len(read(directive).select().operators()) > len(lissom._engine.operators())
    assert read(directive + "ai.onnx;13;Shape").select().operators() == ["Cast", "Shape"]
    assert read("# nothing").select().operators() == []


FUSED = model("(float[N,3] x) => (float[N,2] y) { t = MatMul(x, w)  y = Relu(t) }", 17, w=noise(3, 2))


def test_a_survey_outlives_its_file_but_not_an_edit(tmp_path):
    requirements = surveyed(tmp_path, FUSED)
    exact, text = requirements.select(), requirements.config()
    assert "ort-format" not in exact.features()
    assert read(text).select().files("") == exact.files("")
    for edited in (text + "ai.onnx;17;Softmax", text.replace(lissom.__version__, "0.0.1")):
        assert "ort-format" in read(edited).select().features()
    assert "lissom::FusedAttention" in read(text + "ai.onnx;17;Softmax").select().operators()


def test_onnx_runtime_reads_what_lissom_writes(tmp_path):
    from onnxruntime.tools.ort_format_model import OperatorTypeUsageManager
    from onnxruntime.tools.reduced_build_config_parser import parse_config

    text = """(int64[N] i, float[2] v) => (double[N,3] y) {
        h = OneHot(i, depth, v)  s = Add(h, h)  y = Cast<to=11>(s) }"""
    (tmp_path / "ops.config").write_text(surveyed(tmp_path, model(text, 17, depth=np.int32(3))).config())
    operators, types = parse_config(str(tmp_path / "ops.config"), enable_type_reduction=True)
    assert operators == {"ai.onnx": {17: {"Add", "Cast", "OneHot"}}}
    assert isinstance(types._manager, OperatorTypeUsageManager)
    assert types.is_typed_registration_needed("ai.onnx", "Add", "float")
    assert not types.is_typed_registration_needed("ai.onnx", "Add", "double")
    assert types.is_typed_registration_needed("ai.onnx", "OneHot", "int64_t_float_int32_t")


def test_lissom_reads_what_onnx_runtime_writes(tmp_path):
    from onnxruntime.tools.convert_onnx_models_to_ort import OptimizationStyle, convert_onnx_models_to_ort

    graph = model("(float[N,3] x) => (float[N,2] y) { t = Gemm(x, w)  y = Relu(t) }", 17, w=noise(3, 2))
    graph.ir_version = 10
    onnx.save(graph, tmp_path / "m.onnx")
    convert_onnx_models_to_ort(
        tmp_path / "m.onnx", optimization_styles=[OptimizationStyle.Fixed], enable_type_reduction=True
    )
    selection = read(next(tmp_path.glob("*.config")).read_bytes()).select()
    needed = Requirements()
    needed.add_model(str(next(tmp_path.glob("*.ort"))))
    assert "ort-format" in needed.select().features()
    assert set(needed.select().operators()) <= set(selection.operators())
    assert set(needed.select().features()) <= set(selection.features())
