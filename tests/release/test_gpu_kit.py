"""How the GPU kit's models travel small."""

import numpy as np
import onnx
from onnx import numpy_helper

from support import assert_same, model, random, run
from tools.gpu_kit import weights


def test_a_model_is_drawn_again_with_its_graph_and_the_scales_of_its_rows(tmp_path):
    original, sketch, drawn = (tmp_path / name for name in ("original", "sketch", "drawn"))
    w, bias = random(1024, 1024) * np.geomspace(0.01, 10, 1024, dtype=np.float32)[:, None], random(1024)
    text = "(float[N,1024] x, int64 n) => (float[N,1024] y) { z = Gemm(x, w, b)  y = Softmax(z) }"
    source = model(text, w=w, b=bias)
    original.mkdir()
    onnx.save(source, original / "model.onnx")
    np.savez(original / "feeds.npz", x=random(32, 1024), n=np.int64(7))

    weights.shrink(original, sketch)
    weights.grow(sketch, drawn)

    assert sum(path.stat().st_size for path in sketch.iterdir()) < w.nbytes / 100
    grown, feeds = onnx.load(drawn / "model.onnx"), dict(np.load(drawn / "feeds.npz"))
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in grown.graph.initializer}
    assert [node.op_type for node in grown.graph.node] == ["Gemm", "Identity"]
    assert_same([tensors["b"], feeds["n"]], [bias, np.array(7)])
    np.testing.assert_allclose(tensors["w"].std(1), w.std(1), rtol=0.25)
    assert run(grown, feeds)[0].shape == (32, 1024)
