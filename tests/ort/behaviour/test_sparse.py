"""Sparse tensors: making and reading them, and as a session's inputs and outputs."""

import ctypes as c
import functools
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import lissom
from ort.abi import FAIL, INVALID_ARGUMENT, INVALID_GRAPH, Handle, sizes
from ort.behaviour import c_sparse
from ort.behaviour.front_ends import in_c_with_oracle, with_oracle
from support import assert_same, ramp

VALUES = np.float32([1, 2, 3])
FLAT, PAIRS = np.int64([1, 3, 11]), np.int64([[0, 1], [0, 3], [2, 3]])
INNER, OUTER = np.int64([1, 3, 3]), np.int64([0, 2, 2, 3])
BLOCKS, BLOCK_INDICES = ramp(2, 2, 3), np.int32([[0, 0, 1], [0, 1, 1]])


def is_c(ort):
    return ort.name.endswith("c")


def make(ort, form, shape, *parts):
    """As the extension module has it, whose class is also that of a run's results."""
    name = {"coo": "sparse_coo", "csr": "sparse_csr", "blocks": "blocksparse"}[form] + "_from_numpy"
    if is_c(ort):
        return getattr(c_sparse.SparseTensor, name)(ort.api, shape, *parts, None)
    device = ort.OrtDevice.make("cpu", 0)._get_c_device()
    return getattr(ort.capi._pybind_state.SparseTensor, name)(shape, *parts, device)


def run(ort, session, name, **feeds):
    if not is_c(ort):
        hold = lambda tensor: ort.OrtValue.ort_value_from_sparse_tensor(ort.SparseTensor(tensor))  # noqa: E731
        held = {key: feed if isinstance(feed, np.ndarray) else hold(feed) for key, feed in feeds.items()}
        return session.run([name], held)[0]
    api = ort.api
    (result,) = api.run(
        session.handle, {key: getattr(feed, "handle", feed) for key, feed in feeds.items()}, [name]
    )
    return c_sparse.SparseTensor(api, result) if api.IsSparseTensor(result, c.c_int) else api.array(result)


def model_of(nodes, inputs, outputs, **parts):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "sparse", inputs, outputs, **parts)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def product(dtype=np.float32, shape=None, declare=helper.make_sparse_tensor_value_info, **attributes):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = helper.make_node("SparseToDenseMatMul", ["a", "b"], ["y"], domain="com.microsoft", **attributes)
    dense = functools.partial(helper.make_tensor_value_info, elem_type=kind, shape=[None, None])
    return model_of([node], [declare("a", kind, shape or [None, None]), dense("b")], [dense("y")])


@with_oracle
@pytest.mark.parametrize("values", [VALUES, np.int8([1, 2, 3]), np.array(["a", "", "ccc"])])
def test_a_tensor_gives_back_its_parts(ort, values):
    flat, pairs = (make(ort, "coo", [3, 4], values, indices) for indices in (FLAT, PAIRS.ravel()))
    rows = make(ort, "csr", [3, 4], values, INNER, OUTER)
    assert [int(each.format) for each in (flat, pairs, rows)] == [1, 1, 2]
    for tensor in (flat, pairs, rows):
        assert tensor.dense_shape() == [3, 4] and tensor.values().tolist() == values.tolist()
    assert_same([each.get_coo_data().indices() for each in (flat, pairs)], [FLAT, PAIRS])
    assert_same([rows.get_csrc_data().inner(), rows.get_csrc_data().outer()], [INNER, OUTER])
    with pytest.raises(Exception, match=r"(?i)format"):
        flat.get_csrc_data()


@with_oracle
def test_blocks_and_tensors_without_values(ort):
    blocks = make(ort, "blocks", [4, 4], BLOCKS, BLOCK_INDICES)
    assert int(blocks.format) == 4
    assert_same([blocks.values()], [BLOCKS])
    if ort.name != "oracle-python":  # which fails, since it reads its own int32 indices as int64
        assert_same([blocks.get_blocksparse_data().indices()], [BLOCK_INDICES])
    assert make(ort, "coo", [3, 4], VALUES[:0], FLAT[:0]).get_coo_data().indices().shape == (0, 2)
    assert make(ort, "csr", [3, 4], VALUES[:0], FLAT[:0], FLAT[:0]).get_csrc_data().outer().shape == (0,)


@with_oracle
@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        (("coo", [3, 4], VALUES, FLAT[:2]), "3 values need as many indices or twice as many, not 2"),
        (("csr", [3, 4, 1], VALUES, INNER, OUTER), "is a matrix"),
        (("csr", [3, 4], VALUES, INNER[:2], OUTER), "as many inner indices"),
        (("csr", [3, 4], VALUES, INNER, OUTER[:3]), "3 rows need as many outer indices and one more"),
        (("blocks", [4, 4], BLOCKS[0], BLOCK_INDICES), "at least 3 axes"),
        (("blocks", [4, 4], ramp(3, 2, 2), BLOCK_INDICES), r"need indices of shape \[2,2\]"),
    ],
)
def test_parts_must_fit_each_other(ort, arguments, match):
    with ort.refuses(match, FAIL) as refusal:
        make(ort, *arguments)
    assert is_c(ort) or isinstance(refusal.value, RuntimeError)


@with_oracle
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_products(ort, dtype):
    generator = np.random.default_rng(0)
    dense = (generator.integers(1, 9, (5, 7)) * (generator.random((5, 7)) < 0.3)).astype(dtype)
    values, pairs = dense[dense != 0], np.ascontiguousarray(np.argwhere(dense))
    starts = np.searchsorted(pairs[:, 0], np.arange(6))
    forms = (
        make(ort, "coo", [5, 7], values, pairs),
        make(ort, "csr", [5, 7], values, pairs[:, 1].copy(), starts),
    )
    for turn_a, turn_b in itertools.product((0, 1), repeat=2):
        session = ort.load(product(dtype, alpha=2.0, transA=turn_a, transB=turn_b))
        left = dense.T if turn_a else dense
        b = generator.integers(-9, 9, (left.shape[1], 3)).astype(dtype)
        expected = left @ b * (2 if dtype == "float32" else 1)
        for a in forms:
            assert_same([run(ort, session, "y", a=a, b=b.T.copy() if turn_b else b)], [expected])


@with_oracle
def test_a_huge_matrix_is_never_made_dense(ort):
    side, b = 1 << 20, np.ones((1 << 20, 1), np.float32)
    a = make(ort, "coo", [side, side], VALUES, np.int64([[0, side - 1], [7, 7], [side - 1, 0]]))
    y = run(ort, ort.load(product()), "y", a=a, b=b)
    assert y.shape == (side, 1) and y.sum() == 6 and y[[0, 7, -1], 0].tolist() == [1, 2, 3]


def test_products_of_flat_indices_and_of_empty_rows(ort):
    """ONNX Runtime refuses both, although it returns the first, and SciPy makes the second."""
    session, b = ort.load(product()), ramp(4, 2)
    flat, pairs = (make(ort, "coo", [3, 4], VALUES, indices) for indices in (FLAT, PAIRS))
    assert_same([run(ort, session, "y", a=flat, b=b)], [run(ort, session, "y", a=pairs, b=b)])
    empty = make(ort, "csr", [3, 4], VALUES[:0], INNER[:0], OUTER * 0)
    assert_same([run(ort, session, "y", a=empty, b=b)], [np.zeros((3, 2), np.float32)])


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        (
            ("coo", [3, 4], VALUES, PAIRS + 1),
            r"value 1 of the sparse matrix lies at \[1,4\], outside its shape",
        ),
        (("coo", [3, 4], VALUES, PAIRS - 1), r"value 0 .* lies at \[-1,0\]"),
        (("coo", [3, 4], VALUES, FLAT + 1), r"value 2 .* lies at \[3,0\]"),
        (("coo", [3, 4], VALUES, -FLAT), "value 0 .* outside"),
        (("csr", [3, 4], VALUES, INNER + 1, OUTER), "value 1 .* outside"),
        (("csr", [3, 4], VALUES, INNER, np.int64([0, 9, 2, 3])), "must rise from 0 to 3"),
        (("csr", [3, 4], VALUES, INNER, OUTER + 1), "must rise from 0 to 3"),
        (("blocks", [4, 4], BLOCKS, BLOCK_INDICES), "COO or CSR"),
        (("coo", [3, 5], VALUES, PAIRS), "must be a matrix with 4 columns"),
        (
            ("coo", [3, 4], np.float64(VALUES), PAIRS),
            "has type double, but the model takes sparse_tensor.float",
        ),
        (("coo", [12], VALUES, FLAT), "has rank 1"),
    ],
)
def test_a_run_checks_the_indices(ort, arguments, match):
    with ort.refuses(match):
        run(ort, ort.load(product()), "y", a=make(ort, *arguments), b=ramp(4, 2))


@with_oracle
def test_a_sparse_input_takes_nothing_else(ort):
    session = ort.load(product(shape=[3, 4]))
    assert session.get_inputs()[0].shape == [3, 4]
    with ort.refuses("has type tensor, but the model takes sparse_tensor"):
        run(ort, session, "y", a=ramp(3, 4), b=ramp(4, 2))
    with ort.refuses("has size 5 on axis 0"):
        run(ort, session, "y", a=make(ort, "coo", [5, 4], VALUES, PAIRS), b=ramp(4, 2))
    with ort.refuses("the input 'A' cannot be of type float", INVALID_GRAPH):
        ort.load(product(declare=helper.make_tensor_value_info))


@with_oracle
def test_sparse_outputs(ort):
    declared = helper.make_sparse_tensor_value_info("a", onnx.TensorProto.FLOAT, [3, 4])
    stored = helper.make_sparse_tensor(
        numpy_helper.from_array(VALUES, "a"), numpy_helper.from_array(FLAT), [3, 4]
    )
    constant = run(ort, ort.load(model_of([], [], [declared], sparse_initializer=[stored])), "a")
    given = make(ort, "csr", [3, 4], VALUES, INNER, OUTER)
    passed = run(ort, ort.load(model_of([], [declared], [declared])), "a", a=given)
    assert constant.dense_shape() == passed.dense_shape() == [3, 4]
    assert_same([constant.values(), constant.get_coo_data().indices()], [VALUES, FLAT])
    assert_same([passed.values(), passed.get_csrc_data().outer()], [VALUES, OUTER])


def test_a_saved_model_keeps_its_sparse_input(tmp_path):
    options = lissom.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    lissom.InferenceSession(product().SerializeToString(), options)
    saved = onnxruntime.InferenceSession(tmp_path / "saved.onnx")
    assert saved.get_inputs()[0].type == "sparse_tensor(float)"
    options.optimized_model_filepath = str(tmp_path / "saved.ort")
    with pytest.raises(lissom.Error, match="cannot hold 'a', which is sparse"):
        lissom.InferenceSession(product().SerializeToString(), options)


@pytest.mark.parametrize("package", [lissom, onnxruntime])
def test_the_python_class_shares_its_arrays_and_keeps_them(package):
    values = VALUES.copy()
    tensor = package.SparseTensor.sparse_coo_from_numpy(
        np.int64([3, 4]), values, np.int32(FLAT), package.OrtDevice.make("cpu", 0)
    )
    value = package.OrtValue.ort_value_from_sparse_tensor(tensor)
    values[0] = 7
    del values
    assert value.is_sparse_tensor() and value.has_value() and not value.is_tensor()
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 4], "sparse_tensor(float)", 1)
    held = value.as_sparse_tensor()
    assert held.format() == package.OrtSparseFormat.ORT_SPARSE_COO and held.device_name() == "cpu"
    assert held.values().tolist() == [7, 2, 3] and not held.values().flags.writeable
    assert_same([held.as_coo_view().indices()], [FLAT])
    with pytest.raises(RuntimeError):
        package.OrtValue.ortvalue_from_numpy(VALUES).as_sparse_tensor()


@in_c_with_oracle
def test_in_c_a_tensor_is_either_filled_or_borrowed_and_only_once(ort):
    api, shape, values = ort.api, sizes(3, 4), VALUES.copy()
    filled = api.CreateSparseTensorAsOrtValue(api.allocator, shape, 2, 1, Handle)
    borrowing = api.CreateSparseTensorWithValuesAsOrtValue(
        api.cpu, values.ctypes.data, shape, 2, sizes(3), 1, 1, Handle
    )
    parts = api.cpu, sizes(3), 1, values.ctypes.data, FLAT.ctypes.data, 3
    assert (api.GetSparseTensorFormat(filled, c.c_int), api.GetValueType(filled, c.c_int)) == (0, 5)
    with ort.refuses("no indices yet", FAIL):
        api.GetSparseTensorValues(filled, Handle)
    with ort.refuses("must borrow its indices too", FAIL):
        api.FillSparseTensorCoo(borrowing, *parts)
    with ort.refuses("strings cannot be borrowed", INVALID_ARGUMENT):
        api.CreateSparseTensorWithValuesAsOrtValue(
            api.cpu, values.ctypes.data, shape, 2, sizes(1), 1, 8, Handle
        )
    api.FillSparseTensorCoo(filled, *parts)
    api.UseCooIndices(borrowing, FLAT.ctypes.data, 3)
    values[0] = 7
    assert [c_sparse.SparseTensor(api, each).values()[0] for each in (filled, borrowing)] == [1, 7]
    with ort.refuses("has its indices already", FAIL):
        api.FillSparseTensorCoo(filled, *parts)
    for value in (filled, borrowing):
        api.ReleaseValue(value)


@in_c_with_oracle
def test_the_editor_makes_sparse_types(ort):
    api = ort.api
    dense = api.GetTensorTypeAndShape(api.tensor(ramp(3, 4)), Handle)
    sparse = api.CreateSparseTensorTypeInfo(dense, Handle)
    assert api.GetOnnxTypeFromTypeInfo(sparse, c.c_int) == 5
    assert api.shape(api.CastTypeInfoToTensorInfo(sparse, Handle)) == [3, 4]
