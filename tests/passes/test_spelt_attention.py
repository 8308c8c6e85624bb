"""Attention is tiled however a model scales, caps, biases and masks its scores, and gives the same."""

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16

import lissom
from support import assert_same, load, model, random, run
from support.oracles import run_onnxruntime
from support.values import type_of

f32 = np.float32
FILLS = [-np.inf, np.finfo(f32).min, -1e9, -1e4, 0.5]


class Spelling:
    """A model under construction, with its result in float64."""

    def __init__(self, queries=5, keys=7, depth=4, dtype=f32):
        self.dtype, self.nodes, self.constants = dtype, ["s0 = MatMul(q, k)"], {}
        shapes = {"q": (2, 3, queries, depth), "k": (2, 3, depth, keys), "v": (2, 3, keys, 6)}
        self.feeds = {name: random(*shape, dtype=dtype) for name, shape in shapes.items()}
        self.scores = self.feeds["q"].astype(np.float64) @ self.feeds["k"].astype(np.float64)

    def apply(self, node, scores):
        """In `node`, "{}" stands for the scores so far. Each step rounds: a huge fill absorbs a bias."""
        self.nodes.append(f"s{len(self.nodes)} = " + node.replace("{}", f"s{len(self.nodes) - 1}"))
        self.scores = scores.astype(f32).astype(np.float64)
        return self

    def number(self, value):
        self.constants[name := f"c{len(self.constants)}"] = np.array(value, self.dtype)
        return name

    def fed(self, value):
        self.feeds[name := f"m{len(self.feeds)}"] = value
        return name

    def multiply(self, factor):
        return self.apply(f"Mul({self.number(factor)}, {{}})", self.scores * f32(factor))

    def divide(self, divisor):
        return self.apply(f"Div({{}}, {self.number(divisor)})", self.scores / f32(divisor))

    def cap(self, limit):
        self.divide(limit)
        return self.apply("Tanh({})", np.tanh(self.scores)).multiply(limit)

    def add(self, bias, first=False):
        name = self.fed(bias.astype(self.dtype))
        return self.apply(
            f"Add({name}, {{}})" if first else f"Add({{}}, {name})", self.scores + self.feeds[name]
        )

    def fill(self, hidden, value, inverted=False):
        mask, number = self.fed(np.asarray(~hidden if inverted else hidden)), self.number(value)
        node = f"Where({mask}, {{}}, {number})" if inverted else f"Where({mask}, {number}, {{}})"
        return self.apply(node, np.where(hidden, self.constants[number], self.scores))

    def model(self, zero_nan=False):
        weights = "u = IsNaN(p) w = Where(u, zero, p)" if zero_nan else "w = Identity(p)"
        nodes = " ".join([*self.nodes, f"p = Softmax<axis=-1>(s{len(self.nodes) - 1})", weights])
        graph = model(
            f"() => () {{ {nodes} y = MatMul(w, v) }}", 17, zero=np.zeros(1, self.dtype), **self.constants
        )
        graph.ir_version = 10
        for name, value in self.feeds.items():
            graph.graph.input.append(onnx.helper.make_value_info(name, type_of(value, fixed=False)))
        graph.graph.output.add(name="y")
        return graph

    def result(self, zero_nan=False):
        powers = np.exp(self.scores - self.scores.max(-1, keepdims=True))
        weights = powers / powers.sum(-1, keepdims=True)
        return ((np.nan_to_num(weights) if zero_nan else weights) @ self.feeds["v"].astype(float)).astype(
            self.dtype
        )


def operators_that_run(graph, feeds):
    """Unlike the session's operators, this shows a fallback."""
    return {step.op for step in load(graph).profile(feeds)}


def generated(seed):
    dice = np.random.default_rng(seed)

    def pick(*choices):
        return choices[dice.integers(len(choices))]

    queries, keys = pick(1, 3, 9, 50), pick(1, 5, 16, 37, 300, 700)
    spelling = Spelling(queries, keys, pick(1, 8, 19))

    def mask_shape():
        return [size if dice.random() < 0.7 else 1 for size in (2, 3, queries, keys)][
            pick(0, 0, 1, 2, 3, 4) :
        ]

    def hidden():
        """Where the mask has rows, the first of them is hidden whole."""
        flags = np.asarray(dice.random(mask_shape()) < 0.4)
        if flags.ndim > 1 and flags.shape[-2] > 1:
            flags[..., 0, :] = True
        return flags

    steps = [
        lambda: spelling.multiply(pick(0.125, 0.3, -1)),
        lambda: spelling.divide(pick(8, 3)),
        lambda: spelling.cap(pick(0.7, 50)),
        lambda: spelling.add(dice.uniform(-2, 2, mask_shape()), pick(False, True)),
        lambda: spelling.add(np.where(hidden(), pick(-np.inf, -1e9), 0), pick(False, True)),
        lambda: spelling.fill(hidden(), pick(*FILLS), pick(False, True)),
        lambda: spelling.fill(hidden(), pick(*FILLS), pick(False, True)),
    ]
    for step in dice.permutation(len(steps))[: pick(1, 2, 3, 4)]:
        steps[step]()
    return spelling, pick(False, False, True)


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
@np.errstate(all="ignore")
def test_generated_spellings(first_seed):
    for seed in range(first_seed, first_seed + 20):
        spelling, zero_nan = generated(seed)
        graph, feeds = spelling.model(zero_nan), spelling.feeds
        try:
            assert operators_that_run(graph, feeds) == {"FusedAttention"}
            y = run(graph, feeds)
            assert_same(y, [spelling.result(zero_nan)], atol=2e-5)
            assert_same(y, run(graph, feeds, rewrite=False), atol=2e-5)
            assert_same(y, run_onnxruntime(graph, feeds), atol=2e-5)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {' '.join(spelling.nodes)} {spelling.constants}")
            raise


@pytest.mark.parametrize("fill", FILLS[:4])
def test_a_row_that_is_all_masked_averages_its_values_unless_the_fill_is_infinite(fill):
    spelling = Spelling(keys=600).fill(np.True_, fill)
    mean = spelling.feeds["v"].mean(2, keepdims=True).repeat(5, 2)
    assert_same(run(spelling.model(), spelling.feeds), [mean if np.isfinite(fill) else mean * np.nan])


def test_a_fill_hides_scores_that_are_not_numbers():
    spelling = Spelling().fill(np.arange(7) > 4, -1e9)
    spelling.feeds["k"][..., 5:] = np.nan, np.inf
    assert_same(run(spelling.model(), spelling.feeds), [spelling.result()])


def test_float16():
    spelling = (
        Spelling(dtype=np.float16).divide(2).fill(random(5, 7, dtype=bool), -65504).add(random(2, 1, 1, 7))
    )
    assert operators_that_run(spelling.model(), spelling.feeds) == {"Cast", "FusedAttention"}
    assert_same(run(spelling.model(), spelling.feeds), [spelling.result()])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("queries", [1, 9])
def test_narrow_keys_and_values_are_read_as_they_are_stored(dtype, queries):
    spelling = Spelling(queries, keys=4000, depth=19, dtype=dtype).divide(4)
    spelling.nodes[0] = "t = Transpose<perm=[0, 1, 3, 2]>(k) s0 = MatMul(q, t)"
    spelling.feeds["k"] = spelling.feeds["k"].swapaxes(2, 3).copy()
    session = load(spelling.model(), threads=1)
    before = lissom.allocated_bytes()
    assert_same(session.run(None, spelling.feeds), [spelling.result()])
    assert lissom.allocated_bytes() - before < spelling.feeds["v"].nbytes


@pytest.mark.parametrize("inverted", [False, True])
def test_a_mask_that_is_expanded_to_the_shape_of_the_scores(inverted):
    spelling = Spelling().fill(random(2, 1, 1, 7, dtype=bool), -1e9, inverted)
    spelling.nodes[1] = "n = Shape(s0) e = Expand(m3, n) " + spelling.nodes[1].replace("m3", "e")
    assert operators_that_run(spelling.model(), spelling.feeds) == {"FusedAttention"}
    assert_same(run(spelling.model(), spelling.feeds), [spelling.result()])


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: s.fill(random(4, 2, 3, 5, 7, dtype=bool), -1e4),  # a mask that widens the scores
        lambda s: s.fill(random(5, 7, dtype=bool), random(7)),  # a fill that is no scalar
        lambda s: s.apply(f"Div({s.number(1e-3)}, {{}})", 1e-3 / s.scores),
        lambda s: [s.add(random(7, seed=seed)) for seed in range(5)],  # more masks than the kernel takes
    ],
)
def test_near_misses(spell):
    spell(spelling := Spelling())
    assert "Softmax" in operators_that_run(spelling.model(), spelling.feeds)
    assert_same(run(spelling.model(), spelling.feeds), [spelling.result()], atol=1e-4)


def test_undefined_weights_that_do_not_become_zeros():
    spelling = Spelling().fill(np.True_, -np.inf)
    graph = spelling.model(zero_nan=True)
    graph.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(f32([1]), "zero"))
    assert_same(run(graph, spelling.feeds), [spelling.feeds["v"].sum(2, keepdims=True).repeat(5, 2)])


def test_neither_scores_nor_the_sum_of_masks_reach_memory():
    spelling = Spelling(queries=256, keys=512).add(random(3, 256, 512)).add(random(2, 1, 1, 512)).cap(30)
    session = load(spelling.fill(random(256, 512, dtype=bool), -1e9).model(), threads=1)
    before = lissom.allocated_bytes()
    session.run(None, spelling.feeds)
    assert lissom.allocated_bytes() - before < spelling.scores.size


@pytest.mark.parametrize("queries", [1, 5, 100])
@pytest.mark.parametrize("keys", [40, 600, 1500])
def test_huge_values_whose_mean_is_finite(queries, keys):
    spelling = Spelling(queries, keys).multiply(0.1).fill(random(queries, keys, dtype=bool), -1e9)
    values = spelling.feeds["v"]
    values[0, 1, :, ::2] = f32(1e38) * (2 + np.tanh(values[0, 1, :, ::2]))
    alone, shared = (load(spelling.model(), threads=n).run(None, spelling.feeds)[0] for n in (1, 3))
    assert "Softmax" not in operators_that_run(spelling.model(), spelling.feeds)
    np.testing.assert_allclose(alone, spelling.result(), rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(alone, shared)
