"""Tensors, strings, sequences, maps, their types, and allocators."""

import ctypes as c

import numpy as np
import pytest

from ort.abi import FAIL, INVALID_ARGUMENT, Handle, Size, refused, sizes
from support import assert_same, model, ramp

TENSOR, SEQUENCE, MAP, OPTIONAL = 1, 2, 3, 6
WORDS = np.array([["", "héllo"], ["a much longer string than fits inline", "z"]], object)


def test_a_view_is_the_callers_memory(ort):
    array = ramp(2, 3)
    value = ort.view(array)
    assert ort.GetTensorMutableData(value, Handle) == array.ctypes.data
    assert ort.TensorAt(value, sizes(1, 2), 2, Handle) == array.ctypes.data + 20
    kind, shape, rank = ort.GetTensorElementTypeAndShapeDataReference(value, c.c_int, Handle, Size)
    assert (kind, c.cast(shape, c.POINTER(c.c_int64))[:rank]) == (1, [2, 3])
    for position in (sizes(2, 0), sizes(0, -1), sizes(0)):
        with refused(INVALID_ARGUMENT, "is not in a tensor"):
            ort.TensorAt(value, position, len(position), Handle)


@pytest.mark.parametrize(
    ("data", "size", "shape", "kind", "match"),
    [
        (b"12345678", 8, [3], 1, "needs 12 bytes, but the buffer has 8"),
        (None, 8, [2], 1, "data is null"),
        (b"", 0, [-1], 1, "negative"),
        (b"", 0, [2**40, 2**40], 1, "too many elements"),
        (b"1234", 4, [1], 0, "needs an element type"),
        (b"1234", 4, [1], 99, "99 is no element type"),
    ],
)
def test_bad_tensors(ort, data, size, shape, kind, match):
    with refused(INVALID_ARGUMENT, match):
        ort.CreateTensorWithDataAsOrtValue(ort.cpu, data, size, sizes(*shape), len(shape), kind, Handle)


def test_empty_and_misaligned_inputs(ort):
    session = ort.session(model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    empty = ort.CreateTensorWithDataAsOrtValue(ort.cpu, None, 0, sizes(0), 1, 1, Handle)
    assert ort.array(*ort.run(session, {"x": empty}, ["y"])).shape == (0,)
    source, target = (np.zeros(21, np.uint8)[1:].view(np.float32) for _ in range(2))
    source[:] = ramp(5)
    ort.run(session, {"x": ort.view(source)}, ["y"], [ort.view(target)])
    assert_same(target.copy(), -ramp(5))


@pytest.mark.parametrize(
    ("name", "kind", "packed", "numbers"),
    [
        ("int4", 22, [0xF1, 0x87, 0x03], [1, -1, 7, -8, 3]),
        ("uint2", 24, [0b11100100, 0b10], [0, 1, 2, 3, 2]),  # ONNX numbers this type 25
    ],
)
def test_narrow_types_are_packed(ort, name, kind, packed, numbers):
    session = ort.session(
        model(
            f"({name}[5] x) => (float[5] wide, {name}[5] same)"
            f"{{ wide = Cast<to=1>(x) same = CastLike(wide, x) }}"
        )
    )
    packed = np.uint8(packed)
    wide, same = ort.run(session, {"x": ort.view(packed, kind, [5])}, ["wide", "same"])
    assert ort.array(wide).tolist() == numbers
    assert ort.content(same) == packed.tobytes()
    given = np.zeros_like(packed)
    ort.run(session, {"x": same}, ["same"], [ort.view(given, kind, [5])])
    assert_same(given, packed)


def test_strings(ort):
    session = ort.session(model("(string[2,2] x) => (string[2,2] y) { y = Transpose(x) }"))
    value = ort.tensor(WORDS)
    assert ort.array(*ort.run(session, {"x": value}, ["y"])).tolist() == WORDS.T.tolist()

    ort.FillStringTensorElement(value, "first", 0)
    c.memmove(ort.GetResizedStringTensorElementBuffer(value, 3, 3, Handle), b"a\0b", 3)
    (given,) = ort.run(session, {"x": value}, ["y"], [ort.tensor(WORDS)])
    assert ort.array(given).diagonal().tolist() == ["first", "a\0b"]

    buffer = c.create_string_buffer(b"......")
    ort.GetStringTensorElement(given, 5, 0, buffer)
    assert buffer.value == b"first."
    with refused(FAIL, "room for 4 bytes, but 5"):
        ort.GetStringTensorElement(given, 4, 0, buffer)
    with refused(FAIL, "room for 6 bytes"):
        ort.GetStringTensorContent(given, buffer, 6, (Size * 4)(), 4)
    with refused(INVALID_ARGUMENT, "none at index 4"):
        ort.GetStringTensorElementLength(given, 4, Size)
    with refused(INVALID_ARGUMENT, "holds float, not strings"):
        ort.FillStringTensorElement(ort.tensor(ramp(1)), "text", 0)


def test_sequences(ort):
    items = [ramp(2), ramp(3)]
    sequence = ort.CreateValue([ort.tensor(item) for item in items], 2, SEQUENCE, Handle)
    session = ort.session(model("(seq(float[N]) x) => (seq(float[N]) y) { y = Identity(x) }"))
    (result,) = ort.run(session, {"x": sequence}, ["y"])
    ort.ReleaseValue(sequence)
    ort.ReleaseSession(session)
    assert (ort.GetValueType(result, c.c_int), ort.GetValueCount(result, Size)) == (SEQUENCE, 2)
    assert_same([ort.array(ort.GetValue(result, i, ort.allocator, Handle)) for i in range(2)], items)
    with refused(INVALID_ARGUMENT, "none at index 2"):
        ort.GetValue(result, 2, ort.allocator, Handle)
    with refused(INVALID_ARGUMENT, "a tensor is needed"):
        ort.GetTensorMutableData(result, Handle)
    with refused(INVALID_ARGUMENT, r"both tensor\(float\) and tensor\(string\)"):
        ort.CreateValue([ort.tensor(ramp(2)), ort.tensor(WORDS)], 2, SEQUENCE, Handle)


def test_a_sequence_shares_its_tensors(ort):
    array, owned = ramp(2), ort.tensor(ramp(3))
    sequence = ort.CreateValue([ort.view(array), owned], 2, SEQUENCE, Handle)
    ort.ReleaseValue(owned)
    array += 1
    assert_same(
        [ort.array(ort.GetValue(sequence, i, ort.allocator, Handle)) for i in range(2)], [array, ramp(3)]
    )


def test_the_keys_of_a_map_ascend(ort):
    value = ort.CreateValue([ort.tensor(np.int64([5, -1, 3])), ort.tensor(ramp(3))], 2, MAP, Handle)
    keys, values = (ort.array(ort.GetValue(value, part, ort.allocator, Handle)).tolist() for part in (0, 1))
    assert (keys, values) == ([-1, 3, 5], [1, 2, 0])


def test_maps(ort):
    keys = np.array(["a", "b"], object)
    value = ort.CreateValue([ort.tensor(keys), ort.tensor(ramp(2))], 2, MAP, Handle)
    assert ort.array(ort.GetValue(value, 0, ort.allocator, Handle)).tolist() == ["a", "b"]
    assert_same(ort.array(ort.GetValue(value, 1, ort.allocator, Handle)), ramp(2))
    info = ort.GetTypeInfo(value, Handle)
    assert ort.CastTypeInfoToTensorInfo(info, Handle) is None
    as_map = ort.CastTypeInfoToMapTypeInfo(info, Handle)
    assert ort.GetMapKeyType(as_map, c.c_int) == 8
    values = ort.CastTypeInfoToTensorInfo(ort.GetMapValueType(as_map, Handle), Handle)
    assert ort.GetTensorElementType(values, c.c_int) == 1
    with refused(INVALID_ARGUMENT, "cannot pair"):
        ort.CreateValue([ort.tensor(keys), ort.tensor(ramp(3))], 2, MAP, Handle)


def test_optionals(ort):
    session = ort.session(model("(optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }"))
    info = ort.SessionGetInputTypeInfo(session, 0, Handle)
    assert ort.GetOnnxTypeFromTypeInfo(info, c.c_int) == OPTIONAL
    contained = ort.GetOptionalContainedTypeInfo(ort.CastTypeInfoToOptionalTypeInfo(info, Handle), Handle)
    assert ort.shape(ort.CastTypeInfoToTensorInfo(contained, Handle)) == [2]
    assert not ort.HasValue(*ort.run(session, {}, ["y"]), c.c_int)
    assert_same(ort.array(*ort.run(session, {"x": ramp(2)}, ["y"])), ramp(2))


def test_the_callers_allocator_gets_back_what_it_gave(ort):
    blocks = {}

    @c.CFUNCTYPE(Handle, Handle, Size)
    def take(_, size):
        block = c.create_string_buffer(size)
        blocks[c.addressof(block)] = block
        return c.addressof(block)

    free = c.CFUNCTYPE(None, Handle, Handle)(lambda _, address: blocks.pop(address) and None)
    describe = c.CFUNCTYPE(Handle, Handle)(lambda _: ort.cpu)

    class Allocator(c.Structure):  # as it was in version 1
        _fields_ = [
            ("version", c.c_uint32),
            *((f"f{i}", type(f)) for i, f in enumerate([take, free, describe])),
        ]

    allocator = c.byref(Allocator(1, take, free, describe))
    value = ort.CreateTensorAsOrtValue(allocator, sizes(5), 1, 1, Handle)
    adopted = ort.CreateTensorWithDataAndDeleterAsOrtValue(
        allocator, take(None, 8), 8, sizes(2), 1, 1, Handle
    )
    assert [len(block) for block in blocks.values()] == [20, 8]
    ort.ReleaseValue(value)
    ort.ReleaseValue(adopted)
    assert not blocks
    assert ort.GetKeyValuePairs(ort.AllocatorGetStats(allocator, Handle), Handle, Handle, Size)[2] == 0


def test_memory_of_a_device_can_be_described_but_not_read(ort):
    gpu = ort.CreateMemoryInfo("WebGPU_Buf", 0, 0, 0, Handle)
    assert ort.MemoryInfoGetDeviceType(gpu, c.c_int) == 1
    assert ort.CompareMemoryInfo(ort.CreateMemoryInfo("Cpu", 0, 0, 0, Handle), ort.cpu, c.c_int) == 0
    assert ort.CompareMemoryInfo(gpu, ort.cpu, c.c_int) != 0
    session = ort.session(model("(float[1] x) => (float[1] y) { y = Neg(x) }"))
    with refused(INVALID_ARGUMENT, "which the CPU cannot reach"):
        ort.run(session, {"x": ort.CreateTensorWithDataAsOrtValue(gpu, 64, 4, sizes(1), 1, 1, Handle)}, ["y"])
    with refused(INVALID_ARGUMENT, "names no kind of memory"):
        ort.CreateMemoryInfo("Tape", 0, 0, 0, Handle)
