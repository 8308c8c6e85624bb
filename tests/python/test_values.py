"""What crosses between Python and the engine."""

import gc
import tracemalloc
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import lissom as ort
from support import Seq, assert_same, load, model, ramp, random
from support.models import wrap
from support.values import type_of


def echo(declared):
    """A session that hands its input back."""
    values = [helper.make_value_info("x", declared)]
    session = load(wrap(helper.make_graph([], "echo", values, values)))
    return lambda value: session.run(None, {"x": value})[0]


@pytest.mark.parametrize("number", helper.get_all_tensor_dtypes(), ids=onnx.TensorProto.DataType.Name)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_element_type(number, shape):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    array = ramp(*shape, dtype=object) if dtype.kind == "O" else random(*shape, dtype=dtype)
    assert_same(echo(type_of(array))(array), array, 0, 0)


def test_spare_bits_of_narrow_types_are_ignored():
    session = load(model("(int4[2] x) => (int32[2] y) { y = Cast<to = 6>(x) }"))
    assert session.run(None, {"x": np.array([-3, 0x72], np.int8).view(ml_dtypes.int4)})[0].tolist() == [-3, 2]


@pytest.mark.parametrize(
    "array",
    [
        ramp(3, 2).T,
        ramp(2, 6)[::-1, ::2],
        np.broadcast_to(ramp(3), (2, 3)),
        ramp(2, 3).astype(">f4"),
        np.frombuffer(b"\0" + ramp(6).tobytes(), np.float32, offset=1).reshape(2, 3),
        [[1, 2, 3], [4, 5.5, 6]],
    ],
    ids=["transposed", "strided", "broadcast", "big-endian", "unaligned", "list"],
)
def test_any_layout(array):
    assert_same(echo(type_of(ramp(2, 3)))(array), np.array(array, np.float32))


def test_python_numbers_take_the_input_s_type_but_lose_nothing():
    run = echo(type_of(np.array(0, np.int32)))
    assert_same(run(16000), np.int32(16000))
    for value in (1.5, 2**40, "1"):
        with pytest.raises(ort.errors.InvalidArgument, match="int32"):
            run(value)


def test_strings():
    texts = ["", "naïve", "a\0b"]
    run = echo(type_of(np.array(texts, object)))
    for given in (texts, np.array(texts), np.array([text.encode() for text in texts], object)):
        assert_same(run(given), np.array(texts, object))


def test_sequences_maps_and_optionals():
    items = Seq([ramp(2), ramp(1, 3)])
    assert_same(echo(type_of(items))(items), items)
    assert echo(type_of(items))([]) == []
    for mapping in ({"a": 1.5, "b": 2.0}, {7: "seven"}):
        assert echo(type_of(mapping))(mapping) == mapping
    run = echo(helper.make_optional_type_proto(type_of(ramp(2))))
    assert run(None) is None
    assert_same(run([0, 1]), ramp(2))


def test_any_mapping_of_feeds():
    session = load(model("(float x) => (float y) { y = Neg(x) }"))
    assert session.run(None, MappingProxyType({"x": 2})) == [-2]


def test_arrays_are_not_copied():
    session = load(model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    x = ramp(1 << 20)
    session.run(None, {"x": x})
    held = ort.allocated_bytes()
    tracemalloc.start()  # numpy reports its arrays to it
    (y,) = session.run(None, {"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 100
    assert ort.allocated_bytes() - held <= y.nbytes


@pytest.mark.parametrize("rewrite", [False, True])
def test_outputs_belong_to_the_caller(rewrite):
    """Whatever they were made from: an input, a constant, or another output."""
    text = """(float[2] x) => (float[2] same, float[2] constant, float[2] negated, float[2] twin) {
        same = Identity(x)  constant = Identity(w)  negated = Neg(x)  twin = Neg(x)
    }"""
    session = load(model(text, w=[5.0, 6.0]), rewrite)
    x = np.array([1, 2], np.float32)
    first = session.run(None, {"x": x})
    for position, output in enumerate(first):
        output[:] = position
    second = session.run(None, {"x": x})
    del session
    gc.collect()
    assert [output.tolist() for output in first] == [[0, 0], [1, 1], [2, 2], [3, 3]]
    assert [output.tolist() for output in second] == [[1, 2], [5, 6], [-1, -2], [-1, -2]]


def test_memory_is_returned():
    gc.collect()
    before = ort.allocated_bytes()
    session = load(model("(float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }", w=random(64, 64)))
    outputs = session.run(None, {"x": random(100, 64)})
    assert ort.allocated_bytes() > before
    del session, outputs
    assert ort.allocated_bytes() == before
