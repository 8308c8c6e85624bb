"""Each output, on a prompt and on further tokens, against ONNX Runtime's from the same inputs."""

import json
import math
import os
from unittest import mock

import numpy as np
import onnx
import pytest

from bench import answers
from bench.engines import ENGINES, load_reference
from language_models.cases import CASES, WINDOW, folder, parts
from language_models.precision import (
    QUANTISED,
    UNROUNDED_ENVIRONMENT,
    has_quantised_cache,
    rounds_activations,
    tolerance,
    unrounded,
)

pytestmark = [pytest.mark.exported, pytest.mark.usefixtures("selected")]

NEW_TOKENS = [24, 1, 1, 5, *[1] * 12]
CAPACITY = WINDOW + 4  # of a windowed cache


def load(file):
    return ENGINES["lissom"]()(file, 1)


def load_unrounded(load, file):
    with mock.patch.dict(os.environ, UNROUNDED_ENVIRONMENT):
        return load(unrounded(file))


def rows_held(length):
    """By a windowed cache, according to GroupQueryAttention's schema. Its other rows are unspecified."""
    dropped = CAPACITY - WINDOW + 1
    return length - dropped * math.ceil(max(length - CAPACITY, 0) / dropped)


class Steps:
    """Runs of a model, each of which is given the caches that ONNX Runtime made in the one before."""

    def __init__(self, case, file):
        graph = onnx.load(file, load_external_data=False).graph
        head_size = json.loads((folder(case) / "genai_config.json").read_text())["model"]["decoder"][
            "head_size"
        ]
        sizes = {"batch_size": 1, "past_sliding_length": CAPACITY, "kv_cache_dim": head_size}
        self._random, self._windowed, feeds = np.random.default_rng(0), set(), {}
        for value in graph.input:  # caches that grow start empty, and other inputs as noise
            tensor = value.type.tensor_type
            noise = self._random.standard_normal(
                [axis.dim_value or sizes.get(axis.dim_param, 0) for axis in tensor.shape.dim]
            )
            feeds[value.name] = (noise / 10).astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
            if any(axis.dim_param == "past_sliding_length" for axis in tensor.shape.dim):
                self._windowed.add(value.name)
        caches = {name.replace("past_key_values", "past").replace("past", "present"): name for name in feeds}
        self._successors = [
            caches.get(value.name) for value in graph.output
        ]  # the input that each output becomes

        counts = NEW_TOKENS if "input_ids" in feeds else [0]
        if case == "llama-fp16":  # its mask cannot take several tokens after a cache
            counts = [counts[0], *[1] * len(counts)]
        reference, length, self._steps = load_unrounded(load_reference, file), 0, []
        for count in counts:
            length += count
            new = self._tokens(count, length, feeds)
            feeds = feeds | {name: new[name].astype(feeds[name].dtype) for name in new.keys() & feeds}
            self._steps.append((feeds, length))
            feeds = feeds | {
                name: output for name, output in zip(self._successors, reference(feeds), strict=True) if name
            }

    def _tokens(self, count, length, feeds):
        positions = np.arange(length - count, length)[None]
        if np.ndim(feeds.get("position_ids")) == 3:  # time, row and column, as in an image
            positions = np.stack([positions, positions // 5, positions % 5])
        ids = self._random.integers(4, 256, (1, count))
        return {"input_ids": ids, "attention_mask": np.ones((1, length)), "position_ids": positions}

    def outputs(self, run):
        """A list for each step."""
        return [
            [
                output[:, :, : rows_held(length)] if name in self._windowed else output
                for name, output in zip(self._successors, run(feeds), strict=True)
            ]
            for feeds, length in self._steps
        ]


def joined_floats(steps):
    """Each floating-point output over all steps, as a column."""
    outputs = [
        np.concatenate([each.reshape(-1, 1) for each in output]) for output in zip(*steps, strict=True)
    ]
    return [output for output in outputs if output.dtype.kind == "f"]


@pytest.mark.parametrize("case", CASES)
def test_without_rounding(case):
    for file in parts(case).values():
        steps, ties = Steps(case, file), 0
        ours = steps.outputs(load_unrounded(load, file) if rounds_activations(case) else load(file))
        theirs = steps.outputs(load_unrounded(load_reference, file))
        for step, (actual, expected) in enumerate(zip(ours, theirs, strict=True)):
            assert [(a.dtype, a.shape) for a in actual] == [(b.dtype, b.shape) for b in expected]
            errors = [answers.relative_error(a, b) for a, b in zip(actual, expected, strict=True)]
            # A key or value at a tie may be stored as the next integer, which the rest of that step feels.
            tie = has_quantised_cache(case) and any(errors[1:])
            ties += tie
            assert np.max(errors) < (QUANTISED if tie else tolerance(case)), (
                f"{file.name}, step {step}: {errors}"
            )
        assert ties <= len(ours) / 4


@pytest.mark.parametrize("case", list(filter(rounds_activations, CASES)))
def test_with_rounding(case):
    for file in parts(case).values():
        steps = Steps(case, file)
        runs = load(file), load_reference(file), load_unrounded(load_reference, file)
        assert answers.fault(*(joined_floats(steps.outputs(run)) for run in runs)) is None
