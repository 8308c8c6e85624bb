"""python run_graphs.py NAME: checks a small graph on a real plug-in, and prints its placement as JSON."""

import collections
import json
import sys

import numpy as np

import lissom
from support.models import model, run
from support.values import assert_same, random


def placed(graph, feeds, provider, tolerance):
    session = lissom.InferenceSession(graph.SerializeToString(), providers=[provider])
    assert_same(session.run(None, feeds), run(graph, feeds), tolerance, tolerance)
    return session


def layouts():
    """Each operator that the channels-last layout flows through, on an image with no two sizes alike."""
    graph = model(
        """(float[1,3,5,6] x) => (float[1,8] mean, float[1,1,?,?] most, float[1,?,?,8] turned) {
          a = Conv(x, w)  padded = Pad(a, pads)  grown = Resize(padded, , scales)
          low, high = Split<axis=1, num_outputs=2>(grown)  gated = Mul(low, high)
          joined = Concat<axis=-3>(gated, low)  pooled = MaxPool<kernel_shape=[2,2]>(joined)
          b = Conv(pooled, v)  mean = ReduceMean<keepdims=0>(b, spatial)
          most = ReduceMax(b, channels)  turned = Transpose<perm=[0,2,3,1]>(b) }""",
        opset=18,
        w=random(8, 3, 2, 2), v=random(8, 8, 1, 1), pads=[0, 0, 1, 0, 0, 0, 0, 2],
        scales=np.float32([1, 1, 2, 3]), spatial=[2, -1], channels=[1],
    )  # fmt: skip
    return placed(graph, {"x": random(1, 3, 5, 6)}, "webgpu", 1e-4)


def quantized():
    """Two nodes read one DequantizeLinear, and QNN must see each as a whole quantised unit."""
    graph = model(
        """(float[1,4,5,6] x) => (float[1,4,5,6] y) {
          q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)
          w = DequantizeLinear(codes, small, zero)  a = Conv(d, w)
          qa = QuantizeLinear(a, scale, zero)  da = DequantizeLinear(qa, scale, zero)
          s = Add(da, d)  qs = QuantizeLinear(s, scale, zero)  y = DequantizeLinear(qs, scale, zero) }""",
        opset=13,
        scale=np.float32(0.05), small=np.float32(0.002), zero=np.uint8(128),
        codes=(np.arange(16, dtype=np.uint8) * 15).reshape(4, 4, 1, 1),
    )  # fmt: skip
    return placed(graph, {"x": random(1, 4, 5, 6)}, ("qnn", {"offload_graph_io_quantization": 0}), 0.06)


def carried():
    graph = model("(float[N] x, float[N] state) => (float[N] next) { next = Add(state, x) }", opset=18)
    session = lissom.InferenceSession(graph.SerializeToString(), providers=["webgpu"])
    binding, state = (
        session.io_binding(),
        lissom.OrtValue.ortvalue_from_numpy(np.zeros(5, np.float32), "webgpu"),
    )
    binding.bind_cpu_input("x", random(5))
    binding.bind_output("next", "webgpu")
    for _ in range(3):
        binding.bind_ortvalue_input("state", state)
        session.run_with_iobinding(binding)
        (state,) = binding.get_outputs()
    assert state.device_name() == "webgpu"
    assert_same([state.numpy()], [random(5) * 3], 1e-6, 1e-6)
    return session


def cached():
    """Attention appends to a cache that is bound as its past and its present. Out of place, it would write
    only the rows in use, and the copy back would replace the others."""
    graph = model(
        """(float[1,1,64] x, float[1,2,8,32] keys, float[1,2,8,32] values, int32[1] last, int32 total)
          => (float[1,1,64] y, float[1,2,8,32] next_keys, float[1,2,8,32] next_values) {
          y, next_keys, next_values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
            x, x, x, keys, values, last, total) }""",
        opset=18,
    )
    session = lissom.InferenceSession(graph.SerializeToString(), providers=["webgpu"])
    binding, expected = session.io_binding(), random(1, 2, 8, 32)
    caches = {name: lissom.OrtValue.ortvalue_from_numpy(expected, "webgpu") for name in ("keys", "values")}
    binding.bind_output("y")
    for name, cache in caches.items():
        binding.bind_ortvalue_input(name, cache)
        binding.bind_ortvalue_output(f"next_{name}", cache)
    for row in 1, 2, 3:
        feeds = {"x": random(1, 1, 64) / row, "last": np.int32([row]), "total": np.array(row + 1, np.int32)}
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        session.run_with_iobinding(binding)
        y = run(graph, feeds | dict.fromkeys(caches, expected))[0]
        expected[0, :, row] = feeds["x"].reshape(2, 32)
        assert_same(binding.copy_outputs_to_cpu(), [y, expected, expected], 1e-4, 1e-4)
    return session


def captured():
    """Replays on bound tensors, on the host's, and after a release."""
    graph = model(
        """(float[N,8] x) => (float[?] y) {
          a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Add(c, x)  y = Reshape(d, flat) }""",
        opset=18, w=random(8, 8), flat=[-1],
    )  # fmt: skip
    session = lissom.InferenceSession(
        graph.SerializeToString(), providers=[("webgpu", {"enableGraphCapture": 1})]
    )
    binding, other = session.io_binding(), lissom.RunOptions()
    other.add_run_config_entry("gpu_graph_id", "1")
    x, y = (lissom.OrtValue.ortvalue_from_numpy(random(*shape), "webgpu") for shape in [(2, 8), (16,)])
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for step in range(1, 5):
        given = random(2, 8) * step
        x.update_inplace(given)
        session.run_with_iobinding(binding)
        assert_same([y.numpy()], run(graph, {"x": given}), 1e-4, 1e-4)
        rows = {"x": given[: 1 + (step > 2)]}
        assert_same(session.run(None, rows, other), run(graph, rows), 1e-4, 1e-4)
        if step == 2:
            session.release_captured_graph(1)
    return session


if __name__ == "__main__":
    placement = {each.__name__: each for each in (layouts, quantized, carried, cached, captured)}[
        sys.argv[1]
    ]().placement()
    result = {
        "placed": collections.Counter(node.op_type for part in placement.parts for node in part.nodes),
        "on_cpu": [node.op_type for node in placement.cpu_nodes],
        "transfers": [transfer.value for transfer in placement.transfers],
    }
    print(json.dumps(result))
