"""The configuration entries that change results or files."""

import numpy as np
import onnx
import onnxruntime
import pytest

from ort.behaviour.front_ends import W, X, model, scaling, with_oracle
from support import assert_same, random, reference

FAIL = 1


@with_oracle
@pytest.mark.parametrize(
    ("name", "form", "is_ort"),
    [
        ("m.ort", "", True),
        ("m.ORT", "", True),
        ("m.bin", "ORT", True),
        ("m.ort", "ONNX", False),
        ("m", "", False),
    ],
)
def test_the_format_of_a_saved_model(ort, tmp_path, name, form, is_ort):
    options = ort.options({"session.save_model_format": form}, optimized_model_filepath=str(tmp_path / name))
    options.log_severity_level = 3
    ort.load(scaling(), options)
    content = (tmp_path / name).read_bytes()
    assert (content[4:8] == b"ORTM") == is_ort
    assert_same(onnxruntime.InferenceSession(content).run(["y"], {"x": X}), [X * W])


@with_oracle
@pytest.mark.parametrize(("least", "external"), [(None, {"large"}), (16, {"large", "small"}), (8192, set())])
def test_the_data_file_of_a_saved_model(ort, tmp_path, least, external):
    text = "(float[1,64] x) => (float[1,4] y) { t = MatMul(x, large)  y = Pow(t, small) }"
    graph = model(text, large=random(64, 4), small=np.float32([1, 2, 3, 4]))
    prefix = "session.optimized_model_external_initializers_"
    entries = {prefix + "file_name": "w.bin"} | ({prefix + "min_size_in_bytes": str(least)} if least else {})
    path = tmp_path / "m.onnx"
    ort.load(graph, ort.options(entries, optimized_model_filepath=str(path), log_severity_level=3))
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    assert {
        each.name for each in tensors if each.external_data and each.external_data[0].value == "w.bin"
    } == external
    feeds = {"x": random(1, 64)}
    assert_same(onnxruntime.InferenceSession(path).run(None, feeds), reference(graph, feeds), 1e-4)


@pytest.mark.parametrize(("name", "message"), [("m.onnx", "would replace the model"), ("/w.bin", "relative")])
def test_a_bad_name_for_the_data_file(ort, tmp_path, name, message):
    entries = {"session.optimized_model_external_initializers_file_name": name}
    graph = model("(float[512] x) => (float[512] y) { y = Mul(x, w) }", w=random(512))
    with ort.refuses(message):
        ort.load(graph, ort.options(entries, optimized_model_filepath=str(tmp_path / "m.onnx")))
    assert not any(tmp_path.iterdir())


@with_oracle
def test_force_fp32_overrides_the_accuracy_level(ort):
    def product(level, entries=None):
        node = (
            f"com.microsoft.MatMulNBits<K=128, N=16, bits=4, block_size=32, accuracy_level={level}>(x, b, s)"
        )
        weights = {"b": random(16, 4, 16, dtype=np.uint8, low=0, high=256), "s": random(16, 4)}
        graph = model(f"(float[1,128] x) => (float[1,16] y) {{ y = {node} }}", **weights)
        return ort.load(graph, ort.options(entries)).run(["y"], {"x": random(1, 128)})[0]

    assert abs(product(4) - product(1)).max() > 1e-2
    assert_same(product(4, {"mlas.qnbit.force_fp32": "1"}), product(1), atol=1e-4)


@pytest.mark.parametrize("ort", ["python"], indirect=True)
def test_quantised_nodes_can_be_left_unfused(ort):
    graph = model(
        """(float[4,64] x) => (float[4,16] y) { q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        b = DequantizeLinear(w, s, z)  y = MatMul(a, b) }""",
        s=np.float32(0.01),
        z=np.int8(0),
        w=random(64, 16, dtype=np.int8),
    )
    feeds = {"x": random(4, 64)}
    for value in "01":
        session = ort.load(graph, ort.options({"session.disable_quant_qdq": value}))
        assert any("Integer" in name for name in session.operators()) == (value == "0")
        assert_same(session.run(None, feeds), reference(graph, feeds))


BRANCH = """If(c) <then_branch = a () => (float[2,{}] t) {{ t = Neg(x) }},
                   else_branch = b () => (u) {{ u = Abs(x) }}>"""


@with_oracle
@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("(float[2,3] x, bool c) => (float[{}] y) {{ y = Neg(x) }}", "N,3", "2,4"),
        ("(float[2,3] x, bool c) => (float[{}] y) {{ y = Neg(x) }}", "?,?", "6"),
        ("(float[2,3] x, bool c) => (float[2,3] y) <float[{}] t> {{ t = Abs(x)  y = Neg(t) }}", "2,3", "3,2"),
        ("(float[2,3] x, bool c) => (float[?,?] y) {{ y = " + BRANCH + " }}", "3", "5"),
    ],
)
def test_strict_shape_inference(ort, text, right, wrong):
    def load(shape, strict):
        options = ort.options({"session.strict_shape_type_inference": strict}, log_severity_level=4)
        return ort.load(model(text.format(shape)), options)

    feeds = {"x": X, "c": np.array(True)}
    assert_same(load(right, "1").run(["y"], feeds), [-X])
    assert_same(load(wrong, "0").run(["y"], feeds), [-X])
    with ort.refuses(r"declares '\w' with the shape .*, but it has \[2,3\]", FAIL):
        load(wrong, "1")


def attention(more_outputs="", more_nodes=""):
    return model(
        f"""(float[1,1,16] q, float[1,1,8] k, float[1,1,8] v, float[1,1,P,8] keys, float[1,1,P,8] values,
             int32[1] last, int32 total)
        => (float[1,1,16] y, float[1,1,T,8] all_keys, float[1,1,T,8] all_values {more_outputs}) {{
        y, all_keys, all_values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, k, v, keys, values, last, total)  {more_nodes} }}"""
    )


def value_layout(ort, name, **attributes):
    return ort.options({"session.gqa_value_layout": name}, log_severity_level=4, **attributes)


@with_oracle
@pytest.mark.parametrize("past", [4, 8])
def test_transposed_value_caches(ort, tmp_path, past):
    feeds = {"q": random(1, 1, 16), "k": random(1, 1, 8), "v": random(1, 1, 8, seed=1)}
    feeds |= {"keys": random(1, 1, past, 8), "values": random(1, 1, past, 8, seed=1)}
    feeds |= {"last": np.int32([past]), "total": np.array(past + 1, np.int32)}
    names = ["y", "all_keys", "all_values"]
    y, keys, values = ort.load(attention(), value_layout(ort, "BNSH")).run(names, feeds)
    feeds["values"] = feeds["values"].swapaxes(2, 3).copy()
    path = tmp_path / "m.onnx"
    session = ort.load(attention(), value_layout(ort, "BNHS", optimized_model_filepath=str(path)))
    # The saved model has the layout already.
    for each in (session, ort.load(onnx.load(path), value_layout(ort, "BNHS"))):
        assert_same(each.run(names, feeds), [y, keys, values.swapaxes(2, 3)])


@with_oracle
def test_a_value_cache_that_cannot_be_transposed(ort):
    for cache in ("values", "all_values"):
        with ort.refuses("uses it elsewhere too", FAIL):
            ort.load(attention(", float[?,?,?,?] z", f"z = Neg({cache})"), value_layout(ort, "BNHS"))
    with ort.refuses("session.gqa_value_layout must be one of"):
        ort.load(attention(), value_layout(ort, "NHWC"))
