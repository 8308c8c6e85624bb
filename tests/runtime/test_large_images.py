"""Convolutions on large images: row tiling, concatenations in place, and weights packed for the size."""

from random import Random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import assert_same, load, model, random
from support.oracles import run_onnxruntime


class Network:
    """A random chain of the nodes that row tiling takes, with branches that join again or leave it."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.nodes, self.constants, self.outputs = [], [], []
        pick = self.random.choice
        self.axes = pick([1, 2, 2])
        batch = pick([1, 2, 3])
        sizes = [120_001 // batch] if self.axes == 1 else [pick([300, 301, 407]) // batch, pick([399, 400])]
        self.feeds = {
            "x": random(batch, 16, *sizes, seed=seed),
            "gate": random(batch, *[1] * (self.axes + 1)),
        }
        x, channels = "x", 16
        for _ in range(pick([2, 3, 4, 5])):
            x, channels = pick([self.widen, self.window, self.window, self.gate, self.branch])(x, channels)
            if self.random.random() < 0.15:
                self.outputs.append(x)
        self.outputs = list(dict.fromkeys([*self.outputs, x]))

    def add(self, operator, *inputs, results=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0] if results == 1 else names

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def convolve(self, x, inputs, outputs, size=1, group=1, **attributes):
        weights = random(outputs, inputs // group, *[size] * self.axes, seed=len(self.nodes))
        weights /= np.sqrt(weights[0].size, dtype=np.float32)
        return self.add(
            "Conv", x, self.constant(weights), self.constant(random(outputs)), group=group, **attributes
        )

    def widen(self, x, channels):
        outputs = self.random.choice([16, 24, 32])
        return self.add(self.random.choice(["Relu", "Tanh"]), self.convolve(x, channels, outputs)), outputs

    def window(self, x, channels):
        pick = self.random.choice
        size, strides = pick([2, 3, 3, 5]), [pick([1, 1, 2]) for _ in range(self.axes)]
        pads = {"pads": [self.random.randrange(size) for _ in range(2 * self.axes)]}
        if self.random.random() < 0.25:
            kernel = [size] * self.axes
            return self.add(
                "MaxPool", x, kernel_shape=kernel, strides=strides, ceil_mode=pick([0, 1]), **pads
            ), channels
        spread = pick([pads, pads | {"dilations": [2] * self.axes}, {"auto_pad": "SAME_LOWER"}])
        return self.convolve(x, channels, channels, size, channels, strides=strides, **spread), channels

    def gate(self, x, channels):
        bias = self.constant(random(channels, *[1] * self.axes))
        return self.add("Add", self.add("Mul", x, "gate"), bias), channels

    def branch(self, x, channels):
        a, b = self.add(
            "Split", self.convolve(x, channels, 16), self.constant(np.array([8, 8])), results=2, axis=1
        )
        c = self.convolve(b, 8, 8, 3, pads=[1] * 2 * self.axes)
        c = self.random.choice([lambda: c, lambda: self.add("Add", c, b)])()
        return self.add("Concat", *self.random.choice([(a, b, c), (c, a, b), (b, c, c)]), axis=1), 24

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in self.feeds.items()
        ]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)


def assert_near(outputs, expected):
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape
        assert np.abs(output - wanted).max() < 2e-5 * np.abs(wanted).max()


def test_random_chains():
    tiled = 0
    for seed in range(24):
        network = Network(seed)
        graph, feeds = network.model(), network.feeds
        session = load(graph, seed % 4 > 0, threads=1)
        outputs = session.run(None, feeds)
        assert_near(outputs, run_onnxruntime(graph, feeds))
        threaded = load(graph, seed % 4 > 0, threads=2 + seed % 3).run(None, feeds)
        assert all(map(np.array_equal, threaded, outputs))
        tiled += any(step.op == "RowTiles" for step in session.profile(feeds))
    assert tiled >= 16


def test_an_invalid_link_is_reported_as_ever():
    graph = model(
        "(float[1,?,600,400] x) => (y) { a = Relu(x)  b = Relu(a)  y = Conv(b, w) }", w=random(16, 8, 1, 1)
    )
    with pytest.raises(Exception, match=r"'y' \(Conv\) with inputs float\[1,16,600,400\]"):
        load(graph, False).run(None, {"x": random(1, 16, 600, 400)})


def test_convolutions_write_into_their_concatenation():
    graph = model(
        """(float[N,4,5,6] x) => (y, a) {
          a = Conv(x, w)  b, c = Split<axis = 1>(a, sizes)  d = Conv<pads = [1, 1, 1, 1]>(c, v)  e = Relu(d)
          y = Concat<axis = 1>(e, b, c) }""",
        w=random(7, 4, 1, 1),
        v=random(5, 3, 3, 3),
        sizes=[4, 3],
    )
    session = load(graph)
    for batch in (1, 2, 3, 4):
        feeds = {"x": random(batch, 4, 5, 6)}
        assert_same(session.run(None, feeds), load(graph, False).run(None, feeds), 0, 0)
        assert "Concat" not in [step.op for step in session.profile(feeds)]


@pytest.mark.parametrize("weights, sizes", [
    (random(64, 48, 3), [(1, 3), (1, 700), (2, 9), (1, 701)]),
    (random(128, 128, 3, 3), [(1, 3, 3), (1, 20, 20), (9, 6, 6), (1, 4, 3)]),
])  # fmt: skip
def test_each_size_gets_its_method_whatever_came_before(weights, sizes):
    declared = ",".join("?" * weights.ndim)
    graph = model(f"(float[{declared}] x) => (y) {{ y = Conv(x, w) }}", 22, w=weights)
    graph.ir_version = 10
    session = load(graph)
    for batch, *image in sizes:
        feeds = {"x": random(batch, weights.shape[1], *image)}
        assert_near(session.run(None, feeds), run_onnxruntime(graph, feeds))
        assert_same(session.run(None, feeds), load(graph).run(None, feeds), 0, 0)
