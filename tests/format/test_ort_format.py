"""Files of ONNX Runtime's converter, whole and damaged."""

import random as randomness
import struct
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_static

import lissom
from support import assert_same, model, ramp, random, reference
from support.ort_format import convert

BRANCHES = model(
    """<ir_version: 10, opset_import: ["": 18], producer_name: "maker", producer_version: "2", domain: "here",
        model_version: 7, doc_string: "about", metadata_props: ["rate": "16000", "empty": ""]>
    test (float[N,3] x, bool c, int64[1] index) => (float[N,?] y, string[1] word, float[N,3] z)
        <string[2] words = {"one", "twö"}> {
        y = If(c) <then_branch = t () => (a) { a = MatMul(x, w) }, else_branch = e () => (b) { b = Neg(x) }>
        word = Gather(words, index)
        shape = Shape(x)
        filled = ConstantOfShape<value = float[1] {2.5}>(shape)
        leaky = LeakyRelu<alpha = 0.25>(x)
        clipped = Clip(leaky, , top)
        z = Sub(filled, clipped)
    }""",
    w=random(3, 4000),
    top=np.float32(0.5),
)


def converted(graph, folder):
    onnx.save(graph, folder / "model.onnx")
    return convert(folder / "model.onnx", folder)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return converted(BRANCHES, tmp_path_factory.mktemp("ort"))


@pytest.fixture(scope="module")
def content(files):
    return files[0].read_bytes()


def feeds(flag=True):
    return {"x": random(2, 3), "c": np.array(flag), "index": np.array([1])}


def with_version(content, version):
    def text(value):
        return struct.pack("<I", 1) + value + b"\0"

    # The file is built back to front, and its version is the first thing written.
    head, found, tail = content.rpartition(text(b"6"))
    assert found and len(tail) < 4
    return head + text(version) + tail


@pytest.mark.parametrize("flag", [True, False])
def test_answers_from_files_and_bytes(files, content, flag):
    for source in [*files, content, with_version(content, b"5")]:
        assert_same(lissom.InferenceSession(source).run(None, feeds(flag)), reference(BRANCHES, feeds(flag)))


def test_signature_and_metadata(content):
    ours, original = lissom.InferenceSession(content), lissom.InferenceSession(BRANCHES.SerializeToString())
    assert ours.get_inputs() == original.get_inputs()
    assert ours.get_outputs()[1:] == original.get_outputs()[1:]
    metadata = ours.get_modelmeta()
    assert (metadata.producer_name, metadata.producer_version, metadata.version) == ("maker", "2", 7)
    assert (metadata.domain, metadata.description) == ("here", "about")
    assert metadata.custom_metadata_map == {"rate": "16000", "empty": ""}


@pytest.mark.filterwarnings("error")
def test_unused_imports_give_no_warning(content):
    lissom.InferenceSession(content)


def test_sparse_and_overridable_initializers(tmp_path):
    graph = model(
        '<ir_version: 10, opset_import: ["": 18]>'
        "test (float[2,3] x, float[3] k) => (float[2,3] y) { t = Add(x, s)  y = Mul(t, k) }",
        k=ramp(3),
    )
    parts = numpy_helper.from_array(np.float32([5, 7]), "s"), numpy_helper.from_array(np.array([1, 5]))
    graph.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    x, dense = random(2, 3), np.float32([[0, 5, 0], [0, 0, 7]])
    for file in converted(graph, tmp_path):
        session = lissom.InferenceSession(file)
        assert_same(session.run(None, {"x": x}), [(x + dense) * ramp(3)])
        assert_same(session.run(None, {"x": x, "k": x[0]}), [(x + dense) * x[0]])


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_a_quantised_network(tmp_path, activations):
    """The converter turns it into com.microsoft operators on channels-last codes."""
    graph = model(
        """<ir_version: 10, opset_import: ["": 17]> test (float[1,3,16,16] x) => (float[1,4] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Relu(a)
            c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = Conv<pads = [1, 1, 1, 1]>(c, v)  e = Add(c, d)
            f = GlobalAveragePool(e)  g = Flatten(f)  y = Gemm(g, u)
        }""",
        w=random(8, 3, 3, 3),
        v=random(8, 8, 3, 3),
        u=random(8, 4),
    )
    image = {"x": random(1, 3, 16, 16)}
    reader = SimpleNamespace(get_next=iter([image, None]).__next__)
    quantize_static(graph, tmp_path / "q.onnx", reader, activation_type=activations, reduce_range=True)
    for file in convert(tmp_path / "q.onnx", tmp_path):
        (expected,) = onnxruntime.InferenceSession(file).run(None, image)
        (actual,) = lissom.InferenceSession(file).run(None, image)
        assert (
            np.abs(actual - expected).max() < np.abs(expected).max() / 100
        )  # two steps of the codes at most


@pytest.mark.parametrize("version", [b"4", b"7"])
def test_other_versions_are_refused(content, version):
    with pytest.raises(
        lissom.errors.NotImplemented, match=f"format is '{version.decode()}', and only 5 and 6"
    ):
        lissom.InferenceSession(with_version(content, version))


def test_every_truncation_is_refused(content):
    for length in [*range(8, 3000, 7), *range(len(content) - 3000, len(content) - 4, 7)]:
        with pytest.raises(lissom.errors.InvalidProtobuf, match="truncated or damaged"):
            lissom.InferenceSession(content[:length])


def test_damage_never_crashes(content):
    weights = content.index(numpy_helper.to_array(BRANCHES.graph.initializer[1]).tobytes())
    places = [*range(weights), *range(weights + 48000, len(content))]
    generator, refused = randomness.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(content)
        for place in generator.sample(places, generator.randint(1, 4)):
            damaged[place] = generator.choice([0, 1, 127, 255, generator.randrange(256)])
        try:
            lissom.InferenceSession(bytes(damaged), lissom.SessionOptions(log_severity_level=3))
        except lissom.Error:
            refused += 1
    assert refused > 500


def test_a_small_file_cannot_stand_for_a_vast_one():
    """Each of its 100,000 metadata entries is the same table, whose key takes 100 kB."""
    count = 100_000

    def table(slot_count, *fields):
        """A layout of 32 bytes, then a table of the (slot, distance from the table's end) fields."""
        slots = {slot: 4 + 4 * i for i, (slot, _) in enumerate(fields)}
        layout = [4 + 2 * slot_count, 4 + 4 * len(fields), *(slots.get(slot, 0) for slot in range(14))]
        offsets = [4 * (len(fields) - i) + distance for i, (_, distance) in enumerate(fields)]
        return struct.pack(f"<16Hi{len(fields)}I", *layout, 32, *offsets)

    content = struct.pack("<I4s", 40, b"ORTM") + table(2, (0, 0), (1, 40)) + struct.pack("<I4s", 1, b"6")
    content += table(10, (7, 32), (9, 36)) + table(0)
    content += struct.pack(f"<{count + 1}I", count, *(4 * (count - i) + 32 for i in range(count)))
    content += table(1, (0, 0)) + struct.pack("<I", count) + bytes(count)
    with pytest.raises(lissom.errors.InvalidProtobuf, match="repeat too often"):
        lissom.InferenceSession(content)
