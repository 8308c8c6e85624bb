"""The operators' schemas, as a plug-in reads them from Lissom and from ONNX Runtime."""

import ctypes as c
from typing import NamedTuple

import pytest

from lissom import operators
from ort.abi import INVALID_ARGUMENT, Handle, Size, refused
from ort.behaviour.front_ends import front_end


class Schema(NamedTuple):
    since: int
    names: list  # of the inputs and outputs
    constraints: list  # theirs, or None for a fixed type
    uses: dict  # each constraint's inputs and outputs
    types: dict


def listed(call, constraint, item):
    address, count = call(constraint, Handle, Size)
    return list((item * count).from_address(address)) if count else []


def read(api, name, opset, domain):
    if not (schema := api.GetOpSchema(name, opset, domain, Handle)):
        return None
    name_of = api.OpSchemaTypeConstraint_GetTypeParamName
    names, constraints, uses, types = [], [], {}, {}
    for side in ("Input", "Output"):
        for i in range(getattr(api, f"OpSchema_GetNum{side}s")(schema, Size)):
            constraint = getattr(api, f"OpSchema_Get{side}TypeConstraint")(schema, i, Handle)
            names.append((side, getattr(api, f"OpSchema_Get{side}Name")(schema, i, c.c_char_p)))
            constraints.append(constraint and name_of(constraint, c.c_char_p))
    for i in range(api.OpSchema_GetTypeConstraintCount(schema, Size)):
        constraint = api.OpSchema_GetTypeConstraint(schema, i, Handle)
        label = name_of(constraint, c.c_char_p)
        calls = api.OpSchemaTypeConstraint_GetInputIndices, api.OpSchemaTypeConstraint_GetOutputIndices
        uses[label] = [listed(call, constraint, Size) for call in calls]
        types[label] = set(listed(api.OpSchemaTypeConstraint_GetAllowedTypes, constraint, c.c_char_p))
    since = api.OpSchema_GetSinceVersion(schema, c.c_int)
    api.ReleaseOpSchema(schema)
    return Schema(
        since, names, constraints, {label: used for label, used in uses.items() if any(used)}, types
    )


# Lissom calls the input and output of all its element-wise functions X and Y.
RENAMED = {"Cos", "Erf", "Exp", "Log", "Shrink", "Sin", "Softsign", "Tanh"}
# A parameter of one type in ONNX has a constraint in Lissom, which takes more.
WIDENED = {"GatherND", "ScatterND"}


@pytest.mark.parametrize(
    ("domain", "opset", "expected"),
    [
        ("", 13, {"names": RENAMED, "constraints": WIDENED | {"QLinearMatMul"}}),
        ("", 23, {"names": RENAMED, "constraints": WIDENED, "types": {"Col2Im"}}),  # which cannot add strings
        ("ai.onnx.ml", 3, {}),
    ],
)
def test_onnxs_operators_read_as_in_onnx_runtime(domain, opset, expected):
    """Lissom may allow more types."""
    differing = {}
    for name in (each.name for each in operators.operators() if each.domain == domain):
        ours, theirs = (read(front_end(engine).api, name, opset, domain) for engine in ("c", "oracle-c"))
        assert (ours and ours.since) == (theirs and theirs.since), name
        if not ours:
            continue
        agreement = {
            "names": ours.names == theirs.names,
            "constraints": (ours.constraints, ours.uses) == (theirs.constraints, theirs.uses),
            "types": all(theirs.types[label] <= ours.types[label] for label in theirs.uses),
        }
        for aspect in (aspect for aspect, same in agreement.items() if not same):
            differing.setdefault(aspect, set()).add(name)
    assert differing == expected


@pytest.mark.parametrize("engine", ["c", "oracle-c"])
def test_domains_and_absent_operators(engine):
    api = front_end(engine).api
    assert read(api, "Add", 20, "ai.onnx").since == 14
    assert read(api, "BiasGelu", 1, "com.microsoft").uses == {b"T": [[0, 1], [0]]}
    assert read(api, "Gelu", 19, "") is read(api, "Absent", 20, "") is None
    with refused(INVALID_ARGUMENT, "(?i)index"):
        api.OpSchema_GetInputName(api.GetOpSchema("Add", 20, "", Handle), 2, c.c_char_p)
