"""Weights stay as narrow as their file has them, are packed alike on any threads, and are shared."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
from support import assert_same, load, model, random

SIZE = 512
NARROW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
TYPES = {"float": np.float32} | NARROW
SUB_BYTE = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]


def saved(graph, folder):
    onnx.save(graph, folder / "model.onnx")
    return folder / "model.onnx"


def bytes_held(path, feeds, sessions=1):
    before, held = lissom.allocated_bytes(), []
    for _ in range(sessions):
        held.append(lissom.InferenceSession(path))
        held[-1].run(None, feeds)
        held[-1].trim()
    return lissom.allocated_bytes() - before


def quantized(dtype, *shape, seed=0):
    if dtype is ml_dtypes.float4_e2m1fn:
        return (random(*shape, seed=seed) * 4).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def chain(layer, kind, weights, **constants):
    """Four layers, in whose nodes # stands for the layer's number and @ for the next one's."""
    nodes = " ".join(layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(4))
    constants |= {f"w{i}": weights(i) for i in range(4)}
    return model(f"({kind}[N,{SIZE}] x0) => ({kind}[N,{SIZE}] x4) {{ {nodes} }}", **constants)


LAYERS = {
    "plain": "x@ = MatMul(x#, w#)",
    "fused": "g# = Gemm<transB = 1>(x#, w#, b)  x@ = Relu(g#)",
    "transposed": "t# = Transpose(w#)  x@ = MatMul(x#, t#)",
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_eight_sessions_hold_one_copy_in_the_files_type(layer, kind, tmp_path):
    dtype = TYPES[kind]
    graph = chain(
        LAYERS[layer], kind, lambda i: (random(SIZE, SIZE, seed=i) / 20).astype(dtype), b=np.ones(SIZE, dtype)
    )
    path = saved(graph, tmp_path)
    assert bytes_held(path, {"x0": random(1, SIZE).astype(dtype)}, 8) < 1.2 * path.stat().st_size


@pytest.mark.parametrize("kind", NARROW)
@pytest.mark.parametrize(
    ("nodes", "stays_narrow"),
    [
        ("y = MatMul(x, f)", True),
        ("g = Gemm<transB = 1>(x, f, x)  y = Relu(g)", True),
        ("p = MatMul(x, f)  y = Relu(p)", True),
        ("t = Transpose(x)  y = MatMul(f, t)", False),
        ("p = MatMul(x, f)  y = Add(p, f)", False),
    ],
)
def test_a_float32_gemm_reads_past_the_cast_of_its_weights(nodes, stays_narrow, kind):
    w, feeds = random(SIZE, SIZE).astype(NARROW[kind]), {"x": random(1, SIZE)}
    graph = model(f"(float[1,{SIZE}] x) => (y) {{ f = Cast<to = 1>(w)  {nodes} }}", w=w)
    wide = model(f"(float[1,{SIZE}] x) => (y) {{ {nodes} }}", f=w.astype(np.float32))
    assert (bytes_held(graph.SerializeToString(), feeds) < 1.2 * w.nbytes) == stays_narrow
    assert load(graph).operators() == load(wide).operators()
    assert_same(load(graph).run(None, feeds), load(wide).run(None, feeds), 0, 0)


@pytest.mark.parametrize(
    "nodes",
    [
        "f = Cast<to = 1>(w)  y = MatMul(x, f)",
        "f = Cast<to = 1>(w)  p = Mul(x, f)  y = ReduceSum(p)",
        "d = DequantizeLinear(q, s)  y = MatMul(x, d)",
        "d = DequantizeLinear(q, s)  y = Gemm(x, d)",
        "d = DequantizeLinear(q, s)  i = ArgMax<axis = 1>(x)  y = Gather(d, i)",
    ],
)
def test_folded_and_rewritten_weights_are_shared(nodes, tmp_path):
    weights = {"w": random(SIZE, SIZE).astype(np.float16), "q": quantized(ml_dtypes.int4, SIZE, SIZE)}
    graph = model(f"(float[1,{SIZE}] x) => (y) {{ {nodes} }}", s=np.float32(0.5), **weights)
    path, feeds = saved(graph, tmp_path), {"x": random(1, SIZE)}
    first = lissom.InferenceSession(path)
    assert bytes_held(path, feeds, 7) < 7 * SIZE * SIZE / 8
    assert_same(lissom.InferenceSession(path).run(None, feeds), first.run(None, feeds), 0, 0)


def test_weights_that_are_folded_from_one_source_in_different_ways_stay_apart(tmp_path):
    w, x = random(128, 128), random(1, 128)
    nodes = "a = Mul(w, two)  b = Mul(w, three)  y = MatMul(x, a)  z = MatMul(x, b)"
    graph = model(f"(float[1,128] x) => (y, z) {{ {nodes} }}", w=w, two=np.float32(2), three=np.float32(3))
    path = saved(graph, tmp_path)
    for session in [lissom.InferenceSession(path) for _ in range(2)]:
        assert_same(session.run(None, {"x": x}), [x @ (2 * w), x @ (3 * w)], 1e-4, 1e-4)


def test_any_number_of_threads_packs_the_same_weights(tmp_path):
    nodes = " ".join(f"p{i} = MatMul(x{i}, w{i % 20})  x{i + 1} = Tanh(p{i})" for i in range(40))
    weights = {f"w{i}": random(96, 96, seed=i) / 4 for i in range(20)}
    graph, feeds = model(f"(float[N,96] x0) => (x40) {{ {nodes} }}", **weights), {"x0": random(3, 96)}
    expected, path = load(graph, threads=1).run(None, feeds), saved(graph, tmp_path)
    for threads in 2, 8:
        session = lissom.InferenceSession(path, lissom.SessionOptions(intra_op_num_threads=threads))
        assert_same(session.run(None, feeds), expected, 0, 0)
        del session


# Sub-byte constants


@pytest.mark.parametrize("dtype", SUB_BYTE[:1] + SUB_BYTE[2:3])
def test_a_qdq_model_loads_within_little_more_than_its_files_size(dtype, tmp_path):
    layer = "d{i} = DequantizeLinear<axis = 0, block_size = 64>(w{i}, s{i})  x{j} = MatMul(x{i}, d{i})"
    nodes = " ".join(layer.format(i=i, j=i + 1) for i in range(12))
    constants = {f"w{i}": quantized(dtype, SIZE, SIZE, seed=i) for i in range(12)}
    constants |= {f"s{i}": random(SIZE // 64, SIZE, seed=i) for i in range(12)}
    path = saved(model(f"(float[N,{SIZE}] x0) => (x12) {{ {nodes} }}", **constants), tmp_path)
    session = lissom.InferenceSession(path, lissom.SessionOptions(memory_limit=path.stat().st_size * 5 // 4))
    assert session.operators() == ["MatMulNBits"] * 12


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    ("axis", "nodes", "copies"),
    [
        (0, "y = MatMul(x, d)", 1),
        (0, "p = MatMul(x, d)  y = Gemm(p, d)", 1),
        (1, "t = Transpose(d)  p = MatMul(x, t)  y = Gemm<transB = 1>(p, d)", 1),
        (1, "i = ArgMax<axis = 1>(x)  e = Gather(d, i)  t = Transpose(d)  y = MatMul(e, t)", 2),
    ],
)
def test_the_gemms_of_a_quantised_weight_hold_one_packed_copy(axis, nodes, copies, kind):
    size = 1024
    w, s = quantized(ml_dtypes.int4, size, size), random(size // 128, size).astype(TYPES[kind])
    nodes = f"d = DequantizeLinear<axis = {axis}, block_size = 128>(w, s)  {nodes}"
    graph = model(f"({kind}[1,{size}] x) => (y) {{ {nodes} }}", w=w, s=s.T.copy() if axis else s)
    feeds = {"x": random(1, size).astype(TYPES[kind])}
    assert "DequantizeLinear" not in load(graph).operators()
    assert bytes_held(graph.SerializeToString(), feeds) < (copies + 0.4) * w.size / 2


def lookup(dtype, attributes, scales, with_zero_points, axis=0, scale_type=np.float32):
    constants = {"w": quantized(dtype, 301, 255), "s": np.asarray(random(*scales), scale_type)}
    if with_zero_points:
        constants["z"] = quantized(dtype, *scales, seed=1)
    nodes = f"d = DequantizeLinear{attributes}({', '.join(constants)})  y = Gather<axis = {axis}>(d, i)"
    return model(f"(int64[?,?] i) => (y) {{ {nodes} }}", **constants)


@pytest.mark.parametrize("dtype", [*SUB_BYTE, ml_dtypes.float4_e2m1fn, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("attributes", "scales"),
    [
        ("<axis = 5>", (1,)),
        ("<axis = 0>", (301,)),
        ("<axis = -1>", (255,)),
        ("<axis = 1, block_size = 32>", (301, 8)),
        ("<axis = 0, block_size = 2>", (151, 255)),
    ],
)
def test_a_lookup_dequantises_only_what_it_picks(dtype, attributes, scales, tmp_path):
    feeds = {"i": np.array([[0, 254, -1], [7, -255, 7]])}
    has_zero_points = dtype is not ml_dtypes.float4_e2m1fn
    for axis, with_zero_points, scale_type in [
        (0, False, np.float32),
        (0, has_zero_points, np.float16),
        (1, has_zero_points, np.float32),
    ]:
        graph = lookup(dtype, attributes, scales, with_zero_points, axis, scale_type)
        session = lissom.InferenceSession(saved(graph, tmp_path))
        assert session.operators() in (["GatherDequantized"], ["Gather", "DequantizeLinear"])
        assert_same(session.run(None, feeds), load(graph, rewrite=False).run(None, feeds), 0, 0)
        with pytest.raises(lissom.Error, match="the index 301 is outside the range"):
            session.run(None, {"i": np.array([[301]])})


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    "nodes",
    [
        "d = DequantizeLinear<axis = 1, block_size = 128>(w, s)  y = Gather(d, i)",
        "y = com.microsoft.GatherBlockQuantized(w, i, s)",
    ],
)
def test_a_table_stays_packed(nodes, from_file, tmp_path):
    w, s, i = quantized(ml_dtypes.int4, 1024, 256), random(1024, 2), np.array([3, 1023])
    graph = model(f"(int64[N] i) => (y) {{ {nodes} }}", w=w, s=s)
    source = saved(graph, tmp_path) if from_file else graph.SerializeToString()
    assert bytes_held(source, {"i": i}) < 0.6 * w.size
    expected = w[i].astype(np.float32) * s[i].repeat(128, 1)
    assert_same(lissom.InferenceSession(source).run(None, {"i": i}), [expected], 0, 0)


@pytest.mark.parametrize("dtype", [*SUB_BYTE, ml_dtypes.float4_e2m1fn])
def test_other_readers_and_saving_see_the_elements(dtype, tmp_path):
    w, i = quantized(dtype, 301, 255), np.array([300])
    nodes = "d = DequantizeLinear(w, s)  y = Gather(d, i)  e = DequantizeLinear(w, t)  z = Mul(e, y)"
    graph = model(f"(int64[N] i, float t) => (y, z) {{ {nodes} }}", w=w, s=np.float32(1))
    options = lissom.SessionOptions(optimized_model_filepath=str(tmp_path / "saved.onnx"))
    session, real = lissom.InferenceSession(saved(graph, tmp_path), options), w.astype(np.float32)
    (tmp_path / "model.onnx").write_bytes(b"")
    assert_same(
        session.run(None, {"i": i, "t": np.array(2, np.float32)}), [real[i], 2 * real * real[i]], 0, 0
    )
    [written] = [t for t in onnx.load(tmp_path / "saved.onnx").graph.initializer if t.name == "w"]
    assert written.raw_data == graph.graph.initializer[0].raw_data
