"""Nodes of every operator with odd attributes, shapes and indices. Each runs or is refused by name."""

import importlib
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper

import lissom
from conformance import templates
from lissom import operators
from support import Case, Seq, run
from support.cases import VARIANTS
from support.values import as_value


def tabled_cases():
    """The valid cases of tests/ops, which also has the operators that ONNX does not define."""
    for file in sorted((Path(__file__).parents[1] / "ops").glob("test_*.py")):
        for name, test in vars(importlib.import_module(f"ops.{file.stem}")).items():
            for mark in getattr(test, "pytestmark", []) if name.startswith("test_") else []:
                if mark.name == "parametrize":
                    yield from (case for case in mark.args[1] if isinstance(case, Case) and not case.error)


TEMPLATES = templates.load()
for each in tabled_cases():
    if sum(getattr(value, "size", 0) for value in each.inputs) < 5000:
        TEMPLATES[each.domain, each.op].append(each)

SMALL = [-3, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5]
HUGE = [2**62, 2**63 - 1, -(2**63)]  # too large to allocate, so that a run ends at once
REALS = [0.0, -1.0, 0.5, 2.0, 1e30, np.inf, np.nan]


def integer(random):
    return random.choice(HUGE if random.random() < 0.15 else SMALL)


def odd_list(random, items, draw):
    items = list(items)
    how = random.choice(["change", "change", "change", "drop", "add"])
    if how == "add" or not items:
        return [*items, draw(random)]
    position = random.randrange(len(items))
    items[position : position + 1] = [draw(random)] if how == "change" else []
    return items


def odd_attribute(random, rule, old):
    old = helper.get_attribute_value(old) if isinstance(old, onnx.AttributeProto) else old
    match kind := rule.kind.upper():
        case "INT":
            value = integer(random)
        case "FLOAT":
            value = random.choice(REALS)
        case "INTS":
            value = odd_list(random, old or [1], integer)
        case "FLOATS":
            value = odd_list(random, old or [], lambda random: random.choice(REALS))
        case "STRINGS":
            value = odd_list(random, old or [], lambda _: b"")
        case _:
            return None
    return helper.make_attribute(
        rule.name, value, attr_type=getattr(onnx.AttributeProto, kind) if value == [] else None
    )


def resized(array, shape):
    return np.resize(array, shape) if array.size or array.dtype != object else np.full(shape, "", object)


def odd_input(random, value):
    if isinstance(value, Seq):
        items = [odd_input(random, item) for item in value[: random.randint(0, 3)]]
        return Seq(item for item in items if item is not None)
    if not isinstance(value, np.ndarray) or random.random() < 0.05:
        return None
    if (
        value.size
        and value.dtype.kind in "if"
        and random.random() < (0.6 if value.dtype.kind == "i" else 0.2)
    ):
        value = value.copy()
        number = integer(random) if value.dtype.kind == "i" else random.choice(REALS)
        value.flat[random.randrange(value.size)] = np.array(number).astype(value.dtype)
        return value
    return resized(value, odd_list(random, value.shape, lambda random: random.choice([0, 1, 1, 2, 3, 5])))


def odd_case(random, template):
    rules = operators.schema(template.op, template.opset or 999, template.domain).attributes
    inputs, attributes = list(map(as_value, template.inputs)), dict(template.attributes)
    for _ in range(random.choice([1, 1, 2])):
        how = random.choice(["attribute", "attribute", "input", "input", "size"])
        arrays = [i for i, value in enumerate(inputs) if isinstance(value, np.ndarray) and value.ndim]
        if how == "attribute" and rules:
            rule = random.choice(rules)
            attributes[rule.name] = odd_attribute(random, rule, attributes.get(rule.name))
        elif how == "size" and arrays:  # the same in all inputs, which keeps most nodes valid
            old, new = random.choice(inputs[random.choice(arrays)].shape), random.choice([0, 0, 1, 2, 7])
            for i in arrays:
                inputs[i] = resized(inputs[i], [new if size == old else size for size in inputs[i].shape])
        elif inputs:
            position = random.randrange(len(inputs))
            inputs[position] = odd_input(random, inputs[position])
    attributes = {name: value for name, value in attributes.items() if value is not None}
    return replace(template, inputs=inputs, attributes=attributes, expected=None)


# A Loop would take its huge trip count at its word.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("domain", "name"),
    [key for key in sorted(TEMPLATES) if key[1] != "Loop" and operators.schema(key[1], 999, key[0])],
)
def test_odd_nodes(domain, name):
    random = Random(name)
    for _ in range(20):
        case = odd_case(random, random.choice(TEMPLATES[domain, name]))
        print(case)  # shown if it fails
        try:
            run(*case.build(random.choice(VARIANTS)))
        except MemoryError:
            pass
        except lissom.Error as error:
            assert re.search("node 'tested'|memory|bytes|too many elements", error.reason)
