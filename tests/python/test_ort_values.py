"""OrtValue, binding Python's values, and the example models. Most run on ONNX Runtime too, the oracle."""

import gc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from support import assert_same, model, ramp, random

HEADER = '<ir_version: 10, opset_import: ["": 21]> test'
TWO = model(
    HEADER + "(float[N,3] x) => (float[N,3] neg, float[N,3] twice) { neg = Neg(x)  twice = Add(x, x) }"
)
X = random(2, 3)


@pytest.fixture(params=[lissom, onnxruntime], ids=["lissom", "oracle"])
def ort(request):
    return request.param


def load(ort, graph=TWO):
    return ort.InferenceSession(graph.SerializeToString())


def test_a_value_shares_its_array(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, 24)
    assert value.device_name() == "cpu"
    assert value.is_tensor() and value.has_value()
    assert not value.is_sparse_tensor() and not value.is_tensor_sequence()
    value.update_inplace(X * 2)
    assert_same([array, value.numpy(), np.asarray(value)], [X * 2] * 3)
    assert ort.OrtValue.ortvalue_from_numpy(np.array(2)).shape() == []
    with pytest.raises(RuntimeError):
        value.update_inplace(ramp(7))


@pytest.mark.parametrize("name", [name for name in onnx.TensorProto.DataType.keys() if name != "UNDEFINED"])  # noqa: SIM118
def test_every_element_type(name):
    number = onnx.TensorProto.DataType.Value(name)
    value = lissom.OrtValue.ortvalue_from_shape_and_type([2], number)
    assert (value.element_type(), value.data_type()) == (number, f"tensor({name.lower()})")
    assert value.numpy().dtype == onnx.helper.tensor_dtype_to_np_dtype(number)


def test_bits_as_another_type(ort):
    bits = np.array([1.5, -2], ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    session = load(ort, model(HEADER + "(bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"))
    assert session.run(None, {"x": value})[0].tolist() == [1.5, -2]


def test_four_bit_elements_arrive_packed(ort):
    session = load(ort, model(HEADER + "(int4[3] x) => (float[3] y) { y = DequantizeLinear(x, s) }", s=1.0))
    packed = np.uint8([0xE1, 0x03, 0x77])
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(packed, onnx.TensorProto.INT4)
    assert session.run(None, {"x": value})[0].tolist() == [1, -2, 3]
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.INT4, [3], packed.ctypes.data)
    binding.bind_output("y")
    packed[1] = 5
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [1, -2, 5]


def test_dlpack_shares_memory_both_ways():
    array = X.copy()
    address = array.ctypes.data
    theirs = onnxruntime.OrtValue.from_dlpack(lissom.OrtValue.from_dlpack(array))
    values = [lissom.OrtValue.from_dlpack(theirs), lissom.OrtValue.from_dlpack(array.__dlpack__())]
    del array, theirs
    gc.collect()
    for value in values:
        assert value.data_ptr() == np.from_dlpack(value).ctypes.data == address
        assert_same([value.numpy()], [X])


def test_running_on_values(ort):
    feeds = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    assert_same(
        [value.numpy() for value in load(ort).run_with_ort_values(["twice", "neg"], feeds)], [X * 2, -X]
    )
    assert_same(load(ort).run(None, feeds), [-X, X * 2])
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        load(ort).run(None, {"x": ort.OrtValue.ortvalue_from_numpy(X.astype(np.int64))})


def test_a_sequence_goes_from_one_session_to_another(ort):
    split = load(ort, model(HEADER + "(float[2,3] x) => (seq(float) s) { s = SplitToSequence(x) }"))
    count = load(ort, model(HEADER + "(seq(float[]) s) => (int64 n) { n = SequenceLength(s) }"))
    (sequence,) = split.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert sequence.is_tensor_sequence() and sequence.data_type() == "seq(tensor(float))"
    assert count.run_with_ort_values(None, {"s": sequence})[0].numpy() == 2


def test_memory_is_bound_by_its_address(ort):
    session, x, twice = load(ort), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("twice", "cpu", 0, onnx.TensorProto.FLOAT, twice.shape, twice.ctypes.data)
    binding.bind_output("neg")
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_same([twice, *binding.copy_outputs_to_cpu()], [x * 2, x * 2, -x])
    assert binding.get_outputs()[0].data_ptr() == twice.ctypes.data


@pytest.mark.parametrize(
    "given", [X.T.copy().T, X.astype(">f4"), X.tolist()], ids=["strided", "swapped", "list"]
)
def test_a_bound_input_that_needs_converting(given):
    session = load(lissom)
    binding = lissom.IOBinding(session)
    binding.bind_cpu_input("x", given)
    binding.bind_output("neg")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [-X])


def test_bad_bindings():
    session = load(lissom)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError, match="no output is asked for"):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError, match="another session"):
        load(lissom).run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="no device 'cuda'"):
        binding.bind_output("neg", "cuda")
    with pytest.raises(ValueError, match="null pointer"):
        binding.bind_input("x", "cpu", 0, np.float32, [2, 3], 0)
    frozen = X.copy()
    frozen.flags.writeable = False
    binding.bind_ortvalue_output("neg", lissom.OrtValue.ortvalue_from_numpy(frozen))
    with pytest.raises(lissom.errors.InvalidArgument, match="be written"):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize("name", ["mul_1.onnx", "sigmoid.onnx", "logreg_iris.onnx"])
def test_examples(name):
    from onnxruntime.datasets import get_example

    path = lissom.datasets.get_example(name)
    ours, oracle = lissom.InferenceSession(path), onnxruntime.InferenceSession(path)
    original = onnxruntime.InferenceSession(get_example(name))
    for listed in ("get_inputs", "get_outputs"):
        a, b = (
            [(each.name, each.type) for each in getattr(session, listed)()] for session in (ours, original)
        )
        assert a == b
    (wanted,) = original.get_inputs()
    feeds = {wanted.name: random(*wanted.shape) + 4}
    assert_same(ours.run(None, feeds), oracle.run(None, feeds))


def test_an_unknown_example():
    with pytest.raises(FileNotFoundError, match=r"there are logreg_iris\.onnx"):
        lissom.datasets.get_example("../session.py")


NARROW_FLOATS = ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]


@pytest.mark.parametrize("name", [*NARROW_FLOATS, "BOOL", "FLOAT16", "DOUBLE", "INT8", "UINT64"])
def test_dlpack_passes_each_type_through_the_oracle(name):
    number = onnx.TensorProto.DataType.Value(name)
    array = ramp(2, 3).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    theirs = onnxruntime.OrtValue.from_dlpack(lissom.OrtValue.ortvalue_from_numpy(array))
    back = lissom.OrtValue.from_dlpack(theirs)
    for value in (theirs, back):
        assert (value.element_type(), value.shape(), value.data_ptr()) == (number, [2, 3], array.ctypes.data)
    expected = array.tobytes()
    del array, theirs
    gc.collect()
    assert back.numpy().tobytes() == expected


@pytest.mark.parametrize("array", [X.T, X[:, ::-2], X[:0], X[0, 0, ...], X.astype(np.complex128)])
def test_dlpack_takes_any_layout(array):
    assert_same([lissom.OrtValue.from_dlpack(array).numpy()], [array])


def test_a_run_writes_through_a_capsule():
    session, neg = load(lissom), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("neg", lissom.OrtValue.from_dlpack(capsule := neg.__dlpack__()))
    session.run_with_iobinding(binding)
    assert_same([neg], [-X])
    with pytest.raises(BufferError, match="used already"):
        lissom.OrtValue.from_dlpack(capsule)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="numpy cannot share them")
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_dlpack_never_writes_what_is_read_only(dtype):
    array = X.astype(dtype)
    array.flags.writeable = False
    shared = lissom.OrtValue.from_dlpack(lissom.OrtValue.ortvalue_from_numpy(array)).numpy()
    assert shared.tobytes() == array.tobytes()
    assert not (shared.flags.writeable and np.shares_memory(shared, array))


def test_a_four_bit_output_is_written_packed(ort):
    text = "(float[3] x) => (int4[3] y) { y = QuantizeLinear<output_dtype = 22>(x, s) }"
    session, packed = load(ort, model(HEADER + text, s=1.0)), np.uint8([0, 0, 0x77])
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.float32([1, -2, 3]))
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.INT4, [3], packed.ctypes.data)
    session.run_with_iobinding(binding)
    assert (packed & [0xFF, 0x0F, 0xFF]).tolist() == [0xE1, 0x03, 0x77]
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.INT4, [2], packed.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_copying_tensors():
    sources = [lissom.OrtValue.ortvalue_from_numpy(each) for each in (X, X.astype(np.int64))]
    targets = [lissom.OrtValue.ortvalue_from_shape_and_type([2, 3], each) for each in (np.float32, np.int64)]
    lissom.copy_tensors(sources, targets)
    assert_same([each.numpy() for each in targets], [X, X.astype(np.int64)])
    with pytest.raises(RuntimeError, match="cannot overwrite"):
        lissom.copy_tensors(sources, targets[::-1])


def described(info):
    numbers = info.allocator_type, info.device_id, info.mem_type, info.device_mem_type, info.device_vendor_id
    return info.name, *map(int, numbers)


def test_memory_is_described_as_the_oracle_does():
    def descriptions(ort):
        arena, gpu = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ort.OrtMemoryInfoDeviceType.GPU
        names = "Cpu", "Cuda", "CudaPinned", "Hip", "DML", "OpenVINO_GPU", "WebGPU_Buf"
        infos = [ort.OrtMemoryInfo(name, arena, 1, ort.OrtMemType.DEFAULT) for name in names]
        for access in ort.OrtDeviceMemoryType.__members__.values():
            infos.append(ort.OrtMemoryInfo.create_v2("Own", gpu, 7, 3, access, 64, arena))
        session = load(ort)
        with pytest.raises(RuntimeError):
            ort.OrtMemoryInfo("Nonesuch", arena, 0, ort.OrtMemType.DEFAULT)
        (cpu,) = session.get_input_epdevices()
        assert (cpu.ep_name, cpu.memory_info(ort.OrtDeviceMemoryType.DEFAULT)) == (
            "CPUExecutionProvider",
            None,
        )
        return list(
            map(described, [*infos, *session.get_input_memory_infos(), *session.get_output_memory_infos()])
        )

    assert descriptions(lissom) == descriptions(onnxruntime)


@pytest.mark.parametrize("reader", [lissom, onnxruntime], ids=["read by lissom", "read by the oracle"])
def test_adapter_files(ort, reader, tmp_path):
    arrays = {"w": X, "höhe": np.int8([1, 2, 3]), "one": np.array([2.5]), "wide": ramp(5).astype(np.int64)}
    adapter, path = ort.AdapterFormat(), str(tmp_path / "a.onnx_adapter")
    adapter.set_adapter_version(3)
    adapter.set_model_version(-7)
    adapter.set_parameters({name: ort.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()})
    adapter.export_adapter(path)
    read = reader.AdapterFormat.read_adapter(path)
    assert (read.get_format_version(), read.get_adapter_version(), read.get_model_version()) == (1, 3, -7)
    parameters = read.get_parameters()
    assert parameters.keys() == arrays.keys()
    assert_same([parameters[name].numpy() for name in arrays], list(arrays.values()))
    reader.LoraAdapter().Load(path)


def test_an_adapter_holds_packed_elements_but_no_strings(tmp_path):
    adapter, path, narrow = lissom.AdapterFormat(), tmp_path / "a", np.array([1, -2, 3], ml_dtypes.int4)
    adapter.set_parameters({"w": lissom.OrtValue.ortvalue_from_numpy(narrow)})
    adapter.export_adapter(path)
    adapter.set_parameters({"w": lissom.OrtValue.ortvalue_from_numpy(np.array(["a"], object))})
    with pytest.raises(RuntimeError, match="strings"):
        adapter.export_adapter(path)
    assert lissom.AdapterFormat.read_adapter(path).get_parameters()["w"].numpy().tolist() == [1, -2, 3]
