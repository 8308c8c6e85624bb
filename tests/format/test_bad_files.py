"""Files that are no models, or damaged ones."""

import gzip
import io
import pickle
import random
import zipfile

import pytest

import lissom
from support import model, ramp

MODEL = model(
    """<ir_version: 10, opset_import: ["local": 1, "": 18]>
    test (float[N,3] x, bool c) => (float[N,?] y) <int64[2] pads = {1, 2}, string s = {"text"}> {
        y = If(c) <then_branch = t () => (a) { a = local.F<k = -1>(x, w) }, else_branch = e () => (x) {}>
    }
    <domain: "local", opset_import: ["": 18]>
    F <k> (a, b) => (y) { t = Transpose<perm = [1, 0]>(b)  u = Gather<axis: int = @k>(a, i)  y = Add(u, t)
                          i = Constant<value = int64[2] {2, 0}>() }""",
    w=ramp(2, 1),
).SerializeToString()


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


def test_a_missing_file(tmp_path):
    with pytest.raises(lissom.errors.NoSuchFile, match=r"absent\.onnx"):
        lissom.InferenceSession(tmp_path / "absent.onnx")


FOREIGN = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "HTML page": b"\n\n<!DOCTYPE html><html><body>Not found</body></html>",
    "zip archive": zipped("model.onnx"),
    "PyTorch checkpoint": zipped("archive/data.pkl"),
    "pickle": pickle.dumps({"weight": 1}, 2),
    "compressed": gzip.compress(MODEL, mtime=0),
    "truncated": MODEL[:100],
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_other_files_are_named_for_what_they_are(kind, tmp_path):
    (tmp_path / "model.onnx").write_bytes(FOREIGN[kind])
    with pytest.raises(lissom.errors.InvalidProtobuf, match=rf"model\.onnx.*{kind}"):
        lissom.InferenceSession(tmp_path / "model.onnx")


def test_truncation_at_every_length_is_an_error():
    lissom.InferenceSession(MODEL)
    for length in range(len(MODEL)):
        with pytest.raises(lissom.Error):
            lissom.InferenceSession(MODEL[:length])


def test_damaged_bytes_load_or_give_an_error():
    generator = random.Random(5)
    refused = 0
    for _ in range(5000):
        content = bytearray(MODEL)
        for _ in range(generator.randint(1, 3)):
            position = generator.randrange(len(content))
            content[position] = generator.choice([generator.randrange(256), content[position] ^ 1, 0, 255])
        try:
            lissom.InferenceSession(bytes(content))
        except lissom.Error:
            refused += 1
    assert 2500 < refused < 5000


def delimited(number, content):
    length, size = bytearray(), len(content)
    while size >= 128:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def test_deep_nesting_is_refused():
    graph = kind = b""
    for _ in range(5000):
        graph = delimited(1, delimited(4, b"If") + delimited(5, delimited(6, graph)))
        kind = delimited(4, delimited(1, kind))
    for content in (graph, delimited(11, delimited(2, kind))):
        with pytest.raises(lissom.errors.InvalidGraph, match="nest more than"):
            lissom.InferenceSession(delimited(7, content) + delimited(8, b"\x10\x12"))
