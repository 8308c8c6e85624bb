"""SparseTensor, on Lissom and on ONNX Runtime, the oracle."""

import gc

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import lissom
from support import assert_same, random

DENSE = np.float32([[0, 1, 0], [2, 0, 3]])
VALUES = np.float32([1, 2, 3])


@pytest.fixture(params=[lissom, onnxruntime], ids=["lissom", "oracle"])
def ort(request):
    return request.param


def coo(ort, indices=(0, 1, 1, 0, 1, 2), values=VALUES):
    return ort.SparseTensor.sparse_coo_from_numpy(
        [2, 3], values, np.int64(indices), ort.OrtDevice.make("cpu", 0)
    )


def csr(ort):
    indices = np.int64([1, 0, 2]), np.int64([0, 1, 3])
    return ort.SparseTensor.sparse_csr_from_numpy(
        np.int64([2, 3]), VALUES, *indices, ort.OrtDevice.make("cpu", 0)
    )


def test_a_tensor_shares_its_values_and_keeps_them(ort):
    values = VALUES.copy()
    tensor, address = coo(ort, values=values), values.ctypes.data
    del values
    gc.collect()
    assert (tensor.values().tolist(), tensor.values().ctypes.data) == ([1, 2, 3], address)
    assert not tensor.values().flags.writeable
    assert (tensor.dense_shape(), tensor.data_type()) == ([2, 3], "sparse_tensor(float)")
    assert (tensor.format(), tensor.device_name()) == (ort.OrtSparseFormat.ORT_SPARSE_COO, "cpu")
    assert tensor.as_coo_view().indices().tolist() == [[0, 1], [1, 0], [1, 2]]


def test_each_format_has_its_view(ort):
    view = csr(ort).as_csrc_view()
    assert (view.inner().tolist(), view.outer().tolist()) == ([1, 0, 2], [0, 1, 3])
    for other in (csr(ort).as_coo_view, coo(ort).as_csrc_view, coo(ort).as_blocksparse_view):
        with pytest.raises(RuntimeError):
            other()


@pytest.mark.parametrize("make", [coo, csr])
def test_a_run_takes_it_as_a_value(ort, make):
    number, b = onnx.TensorProto.FLOAT, random(3, 2)
    graph = helper.make_graph(
        [helper.make_node("SparseToDenseMatMul", ["a", "b"], ["y"], domain="com.microsoft")],
        "product",
        [
            helper.make_sparse_tensor_value_info("a", number, [2, 3]),
            helper.make_tensor_value_info("b", number, [3, 2]),
        ],
        [helper.make_tensor_value_info("y", number, [2, 2])],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    session = ort.InferenceSession(
        helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    )
    tensor = make(ort)
    value = ort.OrtValue.ort_value_from_sparse_tensor(tensor)
    assert (value.is_sparse_tensor(), value.is_tensor()) == (True, False)
    assert (value.shape(), value.data_type(), value.element_type()) == (
        [2, 3],
        "sparse_tensor(float)",
        number,
    )
    assert value.as_sparse_tensor().values().tolist() == [1, 2, 3]
    (y,) = session.run_with_ort_values(["y"], {"a": value, "b": ort.OrtValue.ortvalue_from_numpy(b)})
    assert_same([y.numpy()], [DENSE @ b], 1e-6, 1e-6)
