"""Every way in which a file can store a tensor."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import lissom
from support import assert_same, model, ramp, run

TYPES = [number for number in TensorProto.DataType.values() if number != TensorProto.UNDEFINED]


def returning(tensor):
    """A model whose output is an initializer."""
    result = model(f"() => ({getattr(tensor, 'values', tensor).name}) {{}}")
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (result.graph.sparse_initializer if is_sparse else result.graph.initializer).append(tensor)
    return result


def run_file(path, feeds=None):
    return lissom.InferenceSession(path).run(None, feeds or {})


def sample(number, count):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    if number == TensorProto.STRING:
        return np.resize(np.array(["", "é", "text"], object), count)
    values = [1, 2, 4] if number == TensorProto.FLOAT8E8M0 else [1, 0, 3 if dtype.name[0] == "u" else -2]
    return np.resize(np.array(values) * (1 + 2j if dtype.kind == "c" else 1), count).astype(dtype)


@pytest.mark.parametrize("number", TYPES, ids=TensorProto.DataType.Name)
def test_every_type_in_every_field(number, tmp_path):
    for count in (0, 7, 70_001):
        values = sample(number, count)
        for tensor in (
            numpy_helper.from_array(values, "t"),
            helper.make_tensor("t", number, [count], values),
        ):
            onnx.save(returning(tensor), tmp_path / "model.onnx")
            assert_same(run(returning(tensor)), [values], 0, 0)
            assert_same(run_file(tmp_path / "model.onnx"), [values], 0, 0)


def field(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def test_fields_may_be_unpacked_split_unknown_and_in_any_order():
    one, two_three = np.array(1, "<f4").tobytes(), np.array([2, 3], "<f4").tobytes()
    unknown = b"\xf8\x07\x01"
    tensor = (
        b"\x25" + one + field(8, b"t") + unknown + field(4, two_three) + b"\x10\x01" + field(1, b"\x01\x03")
    )
    graph = field(12, field(1, b"t")) + field(5, tensor)
    assert_same(
        run_file(field(8, b"\x10\x0d" + field(1, b"ai.onnx")) + field(7, graph) + b"\x08\x07"),
        [np.float32([[1, 2, 3]])],
    )


def test_any_nonzero_byte_is_true():
    tensor = TensorProto(name="t", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\x00\x02\xff")
    assert run(returning(tensor))[0].tobytes() == b"\x00\x01\x01"


@pytest.mark.parametrize("padding", range(4))
def test_mapped_tensors_work_at_any_alignment(padding, tmp_path):
    weights = ramp(600, 16)
    graph = model(
        "(int64[2] i) => (rows, row, negated) { rows = Gather(w, i)  r = Gather(w, five)  row = Mul(r, rows)"
        "  negated = Neg(w) }",
        w=weights,
        five=5,
    )
    graph.producer_name = "p" * (1 + padding)
    onnx.save(graph, tmp_path / "model.onnx")
    expected = [weights[[7, 599]], weights[5] * weights[[7, 599]], -weights]
    assert_same(run_file(tmp_path / "model.onnx", {"i": np.array([7, -1])}), expected)


def sparse(values, indices, shape):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, "t"), numpy_helper.from_array(np.array(indices)), shape
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices):
    tensor = sparse(np.float32([7, 8]), indices, [2, 3])
    constant = model("() => (t) {}")
    constant.graph.node.append(helper.make_node("Constant", [], ["t"], sparse_value=tensor))
    for graph in (returning(tensor), constant):
        assert_same(run(graph), [np.float32([[0, 7, 0], [0, 0, 8]])])
    texts = sparse(np.array(["a", "b"], object), indices, [2, 3])
    assert_same(run(returning(texts)), [np.array([["", "a", ""], ["", "", "b"]], object)])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (
            TensorProto(name="t", data_type=1, dims=[2], raw_data=b"1234"),
            "'t'.* takes 8 bytes, but there are 4",
        ),
        (
            TensorProto(name="t", data_type=7, dims=[2], int64_data=[1, 2, 3]),
            "takes 2 numbers, but there are 3",
        ),
        (TensorProto(name="t", data_type=7, dims=[1 << 40]), "but there are 0"),
        (TensorProto(name="t", data_type=8, dims=[2], string_data=[b"a"]), "holds 2 elements, not 1"),
        (TensorProto(name="t", data_type=8, dims=[1], raw_data=b"1" * 16), "strings cannot be stored as raw"),
        (TensorProto(name="t", data_type=1, dims=[-1]), "negative"),
        (TensorProto(name="t", data_type=1, dims=[1 << 40] * 2), "too many elements"),
        (TensorProto(name="t", data_type=1, dims=[1] * 99), "dimensions"),
        (TensorProto(name="t", data_type=99), "99 is not the number of an element type"),
        (sparse(np.float32([1]), [6], [2, 3]), r"index 6 is outside \[0, 5\]"),
        (sparse(np.float32([1]), [[0, 0, 0]], [2, 3]), "cannot place"),
        (sparse(np.float32([1]), [0], [1 << 40]), "too large"),
    ],
)
def test_malformed_tensors_are_refused(tensor, message):
    with pytest.raises(lissom.errors.InvalidGraph, match=message):
        run(returning(tensor))


def external(location, **entries):
    tensor = TensorProto(name="t", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return returning(tensor).SerializeToString()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    for path in (tmp_path / "outside.bin", tmp_path / "model/data.bin"):
        path.write_bytes(b"x" + np.array([1, 2, 3], "<f4").tobytes())
    return tmp_path / "model"


def test_external_data(folder, monkeypatch):
    (folder / "model.onnx").write_bytes(external("./data.bin", offset=5))
    assert_same(run_file(folder / "model.onnx"), [np.float32([2, 3])])
    with pytest.raises(lissom.errors.NoSuchFile, match="missing from the working folder"):
        run_file(external("data.bin"))
    monkeypatch.chdir(folder)
    (folder / "sub").mkdir()
    for source in ("model.onnx", external("data.bin", offset=5), external("sub/../data.bin", offset=5)):
        assert_same(run_file(source), [np.float32([2, 3])])


def test_a_length_of_zero_is_left_to_the_shape(folder):
    (folder / "model.onnx").write_bytes(external("data.bin", offset=1, length=0))
    assert_same(run_file(folder / "model.onnx"), [np.float32([1, 2])])


def test_external_data_behind_symbolic_links(folder, tmp_path):
    (folder / "blob").write_bytes(external("linked.bin", offset=1, length=8))
    (tmp_path / "linked.onnx").symlink_to("model/blob")
    (tmp_path / "linked.bin").symlink_to("model/data.bin")
    assert_same(run_file(tmp_path / "linked.onnx"), [np.float32([1, 2])])

    (folder / "blob").write_bytes(external("data.bin", offset=5))
    assert_same(run_file(tmp_path / "linked.onnx"), [np.float32([2, 3])])


def test_a_hub_cache_loads_from_a_subfolder_and_through_a_linked_folder(folder, tmp_path):
    (snapshot := tmp_path / "snapshots/abc/onnx").mkdir(parents=True)
    (folder / "blob").write_bytes(external("model.data", offset=1))
    (snapshot / "model.onnx").symlink_to("../../../model/blob")
    (snapshot / "model.data").symlink_to("../../../model/data.bin")
    (tmp_path / "latest").symlink_to(snapshot)
    for home in (snapshot, tmp_path / "latest"):
        assert_same(run_file(home / "model.onnx"), [np.float32([1, 2])])


@pytest.mark.parametrize("source", ["path", "working folder", "named folder"])
@pytest.mark.parametrize("location", ["link.bin", "chain.bin", "up/outside.bin", "namesake/data.bin"])
def test_a_link_out_of_the_folder_is_refused(folder, tmp_path, monkeypatch, location, source):
    (tmp_path / "model2").mkdir()
    (tmp_path / "model2/data.bin").write_bytes(bytes(8))
    links = {"link.bin": "../outside.bin", "chain.bin": "link.bin", "up": "..", "namesake": "../model2"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "model.onnx").write_bytes(external(location))
    options = lissom.SessionOptions()
    if source == "working folder":
        monkeypatch.chdir(folder)
    if source == "named folder":
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    with pytest.raises(lissom.Error, match="not inside the model's folder: a link leads out"):
        lissom.InferenceSession(folder / "model.onnx" if source == "path" else external(location), options)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent.bin", {}, "absent.bin' is missing"),
        ("../outside.bin", {}, "not inside the model's folder"),
        ("./../outside.bin", {}, "not inside the model's folder"),
        ("{folder}/data.bin", {}, "not inside the model's folder"),
        ("", {}, "not inside the model's folder"),
        (".", {}, "a folder"),
        ("data.bin", {"offset": 6}, "needs 8 bytes at offset 6, but 'data.bin' has 13"),
        ("data.bin", {"offset": 2**64 - 1}, "needs 8 bytes"),
        ("data.bin", {"offset": -1}, "no valid external data offset"),
        ("data.bin", {"length": 4}, "takes 8 bytes"),
    ],
)
def test_bad_external_data_is_refused(folder, location, entries, message):
    (folder / "model.onnx").write_bytes(external(location.format(folder=folder), **entries))
    with pytest.raises(lissom.Error, match=message):
        run_file(folder / "model.onnx")
