"""Random operators. They are seeded, so the statistics never vary."""

import math

import numpy as np
import pytest

from support import Case, load, ramp, random, run, table

COUNT = 40001


def sample(op, inputs=(), **attributes):
    return run(*Case(op, list(inputs), {"seed": 1.0} | attributes).build())[0]


def assert_distributed(values, cumulative):
    """Kolmogorov and Smirnov's test, at a level of one in a thousand."""
    levels = np.vectorize(cumulative)(np.sort(values.astype(np.float64), axis=None))
    assert np.abs(levels - np.linspace(0, 1, values.size)).max() < 1.95 / math.sqrt(values.size)


@pytest.mark.parametrize(("number", "dtype"), [(1, np.float32), (11, np.float64), (10, np.float16)])
def test_distributions(number, dtype):
    like = [np.zeros((COUNT, 1), dtype)]
    made = {"shape": [COUNT, 1], "dtype": number}
    for op, inputs, attributes in [("", [], made), ("Like", like, {})]:
        uniform = sample(f"RandomUniform{op}", inputs, low=-1.0, high=3.0, **attributes)
        normal = sample(f"RandomNormal{op}", inputs, mean=1.0, scale=2.0, **attributes)
        assert (uniform.dtype, uniform.shape) == (normal.dtype, normal.shape) == (dtype, (COUNT, 1))
        assert_distributed(uniform, lambda x: (x + 1) / 4)
        assert_distributed(normal, lambda x: math.erfc((1 - x) / 2 / math.sqrt(2)) / 2)


def test_a_seed_fixes_the_sequence_of_runs():
    def two_runs(**seed):
        session = load(Case("RandomNormal", [], {"shape": [8]} | seed).build()[0])
        return [session.run(None, {})[0].tolist() for _ in range(2)]

    first, second = two_runs(seed=3.0)
    assert first != second
    assert two_runs(seed=3.0) == [first, second] != two_runs(seed=4.0)
    assert two_runs() != two_runs()


def test_bernoulli():
    hits = sample("Bernoulli", [np.tile(np.float32([0, 0.3, 1]), (COUNT, 1))], dtype=9)
    assert hits.dtype == bool
    assert hits.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.01), 1]


def test_multinomial():
    logits = np.float32([[0, math.log(3), -np.inf], [-np.inf, 500, 500]])
    choices = sample("Multinomial", [logits], sample_size=COUNT)
    assert choices.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=3) / COUNT for row in choices])
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [0, 0.5, 0.5]], rtol=0.04)


X = random(3, 4, 5)

test_dropout = table(
    Case("Dropout", [X]),
    Case("Dropout", [X], {"ratio": 0.2}, opset=7, outputs=2, expected=[X, np.zeros_like(X)]),
    Case("Dropout", [X], opset=10, outputs=2, expected=[X, np.zeros(X.shape, bool)]),
    Case("Dropout", [X, 0.5, False], outputs=2),
    Case("Dropout", [X, 0.0, True], outputs=2),
    Case("Dropout", [X, 1.0, True], error="ratio must be"),
)


def test_dropout_in_training():
    x = random(COUNT, low=1, high=2)
    y, mask = run(*Case("Dropout", [x, 0.75, True], {"seed": 1}, outputs=2).build())
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(y, x * mask * 4)


test_errors = table(
    Case("RandomNormal", [], {"shape": [-1]}, error="negative"),
    Case("RandomUniformLike", [[1, 2]], error="int64"),
    Case("Multinomial", [ramp(3)], error="batch, classes"),
    Case("Multinomial", [ramp(3, 0)], error="batch, classes"),
)


def test_the_doubles_are_those_of_numpy():
    """Over several turns of the generator's state."""
    seed = int(np.float32(1).view(np.uint32))
    drawn = run(*Case("RandomUniform", [], {"seed": 1.0, "shape": [2000], "dtype": 11}).build())[0]
    np.testing.assert_array_equal(drawn, np.random.RandomState(seed).random_sample(2000))
