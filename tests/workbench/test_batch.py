"""`lissom batch` on one machine."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lissom import workbench
from lissom.workbench.batching.dataset import Dataset
from support import model, random, reference

TABLE, W = random(50, 4), random(6, 2)
EMBED = "(int64[N,T] ids) => (float[N,T,4] vectors) { vectors = Gather(table, ids) }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(text, data, **options):
    onnx.save(model(text, table=TABLE, w=W), "m.onnx")
    if isinstance(data, dict):
        pq.write_table(pa.table(data), "in.parquet", row_group_size=7)
        data = "in.parquet"
    report = workbench.batch("m.onnx", data, "out.parquet", **options)
    return report, pq.read_table("out.parquet").to_pydict()


@pytest.mark.parametrize("batch_size", [1, 5, 64])
def test_bad_rows_lose_no_other(batch_size):
    generator = np.random.default_rng(0)
    ids = [generator.integers(0, 50, generator.integers(0, 5)).tolist() for _ in range(300)]
    bad = {0: [1, 50], 7: None, 8: [1, None], 150: [-51], 299: [99, 1, 2]}
    names = [f"doc-{i}" for i in range(300)]
    data = {"id": names, "ids": [bad.get(i, row) for i, row in enumerate(ids)], "note": list(range(300))}
    report, result = run(EMBED, data, batch_size=batch_size)
    assert list(result) == ["id", "note", "vectors", "error"]
    assert (result["id"], result["note"], report.rows, report.failed) == (names, data["note"], 300, 5)
    assert result["vectors"] == [None if i in bad else TABLE[row].tolist() for i, row in enumerate(ids)]
    assert [(f.id, f.error) for f in report.failures] == [(names[i], result["error"][i]) for i in bad]
    assert "index 50" in result["error"][0] and "null" in result["error"][8] and result["error"][1] is None


def test_all_rows_bad_or_none_at_all():
    report, result = run(EMBED, {"ids": [[50]] * 120})
    assert (report.failed, len(report.failures), result["row"]) == (120, 100, list(range(120)))
    empty, result = run(EMBED, {"ids": pa.array([], pa.list_(pa.int64()))})
    assert (empty.rows, empty.columns, result["vectors"]) == (0, report.columns, [])
    assert report.columns == {"row": "int64", "vectors": "list<list<float>>", "error": "string"}


def test_values_are_converted_only_if_they_stay_the_same():
    text = "(uint8[N] x) => (uint8[N] y) { y = Identity(x) }"
    _, result = run(text, {"x": [1.0, 256.0, 1.5, float("nan"), 255.0]})
    assert result["y"] == [1, None, None, None, 255] and "256.0 is no uint8" in result["error"][1]
    assert "text" in run(text, {"x": ["1"]})[1]["error"][0]
    _, result = run(text.replace("uint8", "float"), {"x": [1e300, float("inf"), 0.5]})
    assert result["y"] == [None, float("inf"), 0.5] and "1e+300 is no float32" in result["error"][0]


X = random(10, 2, 3)
LINEAR = "(float[{},2,3] x) => (float[?,2] y) {{ f = Flatten(x)  y = MatMul(f, w) }}"


@pytest.mark.parametrize("size", ["N", 1, 4])
@pytest.mark.parametrize(
    "column",
    [
        X.tolist(),
        X.reshape(10, 6).tolist(),
        pa.FixedSizeListArray.from_arrays(X.ravel(), 6),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    ],
    ids=["nested", "flat", "fixed", "tensor"],
)
def test_forms_of_a_tensor_column_and_fixed_batches(column, size):
    _, result = run(LINEAR.format(size), {"x": column})
    np.testing.assert_allclose(result["y"], X.reshape(10, 6) @ W, atol=1e-5)


def test_arrays_stand_beside_parquet_files():
    np.save("features.npy", X.astype(">f8"))
    Path("parts/_temporary").mkdir(parents=True)
    pq.write_table(pa.table({"key": [100]}), "parts/_temporary/0.parquet")
    for part in range(2):
        pq.write_table(pa.table({"key": range(100 + 5 * part, 105 + 5 * part)}), f"parts/{part}.parquet")
    for data, ids in ((["parts", "x=features.npy"], "key"), ("features.npy", None)):
        report, result = run(LINEAR.format("N"), data, id_column=ids, batch_size=3)
        np.testing.assert_allclose(result["y"], X.reshape(10, 6) @ W, atol=1e-5)
        assert result[report.id_column] == list(range(100, 110) if ids else range(10))


PADDED, REAL = [[1, 2, 7], [7, 4, 5], [3, 4, 5]], np.array([[1, 1, 0], [0, 1, 1], [1, 1, 1]])


def with_input(declaration):
    return EMBED.replace("ids)", f"ids, {declaration})", 1)


@pytest.mark.parametrize("stack", [True, False])
@pytest.mark.parametrize(
    ("text", "name", "values", "mask"),
    [
        (with_input("int64[N,T] attention_mask"), "attention_mask", REAL, None),
        (with_input("int32[N,T] input_mask"), "input_mask", REAL, None),
        (with_input("float[N,1,T] mask"), "mask", REAL[:, None], None),
        (with_input("int64[N,T] mask").replace("[N,", "[2,"), "mask", REAL, None),
        (EMBED, "attention_mask", REAL, None),
        (EMBED, "words", REAL, "words"),
        (with_input("bool[N,T] padding_mask"), "padding_mask", REAL == 0, "not:padding_mask"),
    ],
)
def test_pooling_leaves_out_padding(text, name, values, mask, stack):
    text = text if stack else text.replace("[2,", "[N,")
    data = {"ids": PADDED, name: values.tolist()}
    means, firsts = (run(text, data, pool=pool, mask=mask, stack=stack)[1] for pool in ("mean", "first"))
    expected = [TABLE[ids].mean(0) for ids in ([1, 2], [4, 5], [3, 4, 5])]
    np.testing.assert_allclose(np.reshape(means["vectors"], (3, 4)), expected, atol=1e-6)
    np.testing.assert_array_equal(np.reshape(firsts["vectors"], (3, 4)), TABLE[[1, 4, 3]])


def test_pooling_heeds_lengths():
    _, result = run(with_input("int64[N] x_lens"), {"ids": PADDED, "x_lens": [2, 3, 4]}, pool="mean")
    np.testing.assert_allclose(
        result["vectors"][:2], [TABLE[[1, 2]].mean(0), TABLE[[7, 4, 5]].mean(0)], atol=1e-6
    )
    assert "do not count" in result["error"][2]


def test_pooling_refuses_padding_that_it_cannot_place():
    ids = [[1, 2, 3], [1, 2, 0], [4, 1, 1], [1, 1, 4]]
    _, result = run(EMBED, {"ids": ids}, pool="mean")
    assert result["error"][0] is None and all("seems to be padded" in error for error in result["error"][1:])
    _, result = run(EMBED, {"ids": ids}, pool="mean", mask="none")
    np.testing.assert_allclose(result["vectors"], TABLE[ids].mean(1), atol=1e-6)

    masks = {"has the shape": [1, 1, 1, 0], "other than 0 and 1": [0, 0, -10000], "no token": [0, 0, 0]}
    _, result = run(EMBED, {"ids": PADDED, "mask": list(masks.values())}, pool="mean")
    assert all(part in error for part, error in zip(masks, result["error"], strict=True))
    with pytest.raises(workbench.InputError, match="'padding_mask' may mark the padding"):
        run(
            with_input("int64[N,T] padding_mask"), {"ids": PADDED, "padding_mask": REAL.tolist()}, pool="mean"
        )


@pytest.mark.parametrize("size", ["N", 4])
@pytest.mark.parametrize(
    ("nodes", "first_outlier"),
    [
        ("q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)", 0),
        ("q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)", 17),
        ("top = ReduceMax(x)  y = Div(x, top)", 0),
        ("top = ReduceMax(x)  y = Div(x, top)", 5),
    ],
)
def test_a_row_does_not_depend_on_its_neighbours(nodes, first_outlier, size):
    x = np.tile(X[0].ravel(), (20, 1))
    x[first_outlier::6] *= 100
    text = f"(float[{size},6] x) => (float[?,6] y) {{ {nodes} }}"
    alone = [reference(model(text), {"x": row[None]})[0][0] for row in x]
    np.testing.assert_allclose(run(text, {"x": x.tolist()}, batch_size=4)[1]["y"], alone, 1e-5, 1e-6)


def test_an_axis_that_is_only_as_long_as_the_batch_is_not_taken_for_it():
    with pytest.raises(workbench.InputError, match="--no-stack"):
        run("(float[N,T] x) => (float[T,N] y) { y = Transpose(x) }", {"x": [[1, 2], [3, 4]]})


def test_outputs_without_a_row_axis():
    text = "(int64[N,T] ids) => (int64[2,K] found) { found = NonZero(ids) }"
    data = {"ids": [[0, 1, 1], [1, 0, 0], [0, 0, 0]]}
    with pytest.raises(workbench.InputError, match="--no-stack"):
        run(text, data)
    assert run(text, data, stack=False)[1]["found"] == [[[0, 0], [1, 2]], [[0], [0]], [[], []]]


def test_texts_and_a_classifiers_maps():
    text = """(string[N,1] s, float[N,2] p) => (string[N,1] t, seq(map(int64,float)) m) {
        t = Identity(s)  m = ai.onnx.ml.ZipMap<classlabels_int64s=[3,5]>(p)
    }"""
    _, result = run(text, {"s": pa.array(["a", "é"]).dictionary_encode(), "p": [[1, 0], [0.5, 0.5]]})
    assert (result["t"], result["m"]) == ([["a"], ["é"]], [[(3, 1), (5, 0)], [(3, 0.5), (5, 0.5)]])


def test_memory_does_not_grow_with_the_data():
    """160 MB of results, from one row group."""
    onnx.save(model(EMBED.replace(",4]", ",1000]"), table=random(50, 1000)), "m.onnx")
    pq.write_table(pa.table({"ids": [[1, 2, 3, 4]] * 10_000}), "in.parquet")
    held = []
    workbench.batch(
        "m.onnx", "in.parquet", "out.parquet", progress=lambda *_: held.append(pa.total_allocated_bytes())
    )
    assert pq.read_metadata("out.parquet").num_rows == 10_000 and len(held) > 5 and max(held) < 80e6


def test_split_pieces_hold_every_row_once():
    pq.write_table(pa.table({"n": range(40_000)}), "in.parquet", row_group_size=7000)
    np.save("twice.npy", np.arange(40_000) * 2)
    data = Dataset(["in.parquet", "twice.npy"])
    rows = pa.concat_tables(data.tables(1500, data.split(3001))).to_pydict()
    assert rows == {"n": list(range(40_000)), "twice": list(range(0, 80_000, 2))}


def test_command(command):
    text = "(int64[N] key, int64 by) => (float[N,4] key_vector, int64[N] sum) {%s}"
    onnx.save(model(text % "sum = Add(key, by)  key_vector = Gather(table, sum)", table=TABLE), "m.onnx")
    pq.write_table(pa.table({"k": [1, 60, 2], "sum": ["\x1b[2J", "b", "c"]}), "in.parquet")
    line = "lissom batch m.onnx in.parquet -o out.parquet --column key=k --constant by=1"
    assert "two columns 'sum'" in command(line, status=1)
    report = json.loads(command(f"{line} --only key_vector --id k --json", status=3))
    assert (
        list(report["columns"]) == ["k", "sum", "key_vector", "error"] and report["failures"][0]["id"] == 60
    )
    shown = command(f"{line.replace('by=1', 'by=49')} --prefix p_ --id sum", status=3)
    assert "3 of the rows failed" in shown and "\\x1b[2J" in shown
    assert "3 rows in" in command(f"{line.replace('by=1', 'by=-20')} --prefix p_ --keep-inputs")
    assert pq.read_table("out.parquet").select(["k", "p_sum"]).to_pylist()[1] == {"k": 60, "p_sum": 40}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.parquet -o in.parquet", "will not write over the input"),
        ("in.parquet -o out.csv", "must end in .parquet"),
        ("none.parquet -o out.parquet", "No such file"),
        ("m.onnx -o out.parquet", "cannot read"),
        ("damaged.parquet -o out.parquet", "cannot read"),
        ("other.parquet -o out.parquet", "the input 'ids' needs one column 'ids', and the data has row, x"),
        ("in.parquet other.parquet -o out.parquet", "other columns or types"),
        ("in.parquet short.npy -o out.parquet", "has 2 rows, and the rest of the data 3000"),
        ("in.parquet -o out.parquet --id key", "no column 'key'"),
        ("in.parquet -o out.parquet --only y", "no output 'y'"),
        ("in.parquet -o out.parquet --column x=ids", "no input 'x'"),
        ("in.parquet -o out.parquet --constant ids", "not an input's name"),
        ("in.parquet -o out.parquet --workers 2", "--ray"),
    ],
)
def test_bad_arguments(command, arguments, message):
    onnx.save(model(EMBED, table=TABLE), "m.onnx")
    pq.write_table(pa.table({"ids": [[1]] * 3000}), "in.parquet", row_group_size=1000)
    pq.write_table(pa.table({"x": [1]}), "other.parquet")
    np.save("short.npy", np.zeros(2))
    content = bytearray(Path("in.parquet").read_bytes())
    last = pq.read_metadata("in.parquet").row_group(2).column(0).data_page_offset
    content[last : last + 12] = b"\xff" * 12
    Path("damaged.parquet").write_bytes(content)
    assert message in command(f"lissom batch m.onnx {arguments}", status=1)
    assert len(os.listdir()) == 5
