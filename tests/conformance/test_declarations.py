"""What each operator declares, against the onnx package's schemas and the manual."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

from bench.cache import ROOT
from conformance.schemas import HISTORY, in_force
from lissom import operators

OPTION = onnx.defs.OpSchema.FormalParameterOption
LEFT_OUT = {("", "ImageDecoder")}

# Where a declaration differs from ONNX's on purpose.
INTENDED = [
    r"Constant-(1|9|11) (has the attribute .*|value: required is False)",  # old files use later attributes
    r"Gemm-(7|9) C is optional",
    r"Resize-11 (roi|scales) is optional",  # real files leave them out
    r"Col2Im-18 \w+ cannot be \['string'\]",  # it sums, and ONNX's text asks for numbers
]
# ONNX Runtime has these in the default domain of any opset.
EARLY = dict.fromkeys(["LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"], 1)

DECLARED = {(operator.domain, operator.name): operator for operator in operators.operators()}


def kind_of(type_string):
    """ "tensor(float)" is "float", and "seq(tensor(float))" is "sequence"."""
    outer, inner = re.fullmatch(r"(\w+)\((.*)\)", type_string).groups()
    return {"tensor": inner, "sparse_tensor": inner, "seq": "sequence"}.get(outer, outer)


def parameter_faults(theirs, ours, constraint_names):
    if len(ours) != len(theirs):
        yield f"has {[each.name for each in ours]}, not {[each.name for each in theirs]}"
        return
    for wanted, declared in zip(theirs, ours, strict=True):
        variadic = wanted.option == OPTION.Variadic
        if declared.variadic != variadic:
            yield f"{wanted.name}: variadic is {declared.variadic}"
        if (wanted.option == OPTION.Optional or (variadic and not wanted.min_arity)) > declared.optional:
            yield f"{wanted.name} is not optional"
        if wanted.option == OPTION.Single and declared.optional:
            yield f"{wanted.name} is optional"
        if wanted.type_str in constraint_names and declared.constraint.name != wanted.type_str:
            yield f"{wanted.name} has the constraint {declared.constraint.name}, not {wanted.type_str}"
        if variadic and not wanted.is_homogeneous and declared.constraint.uniform:
            yield f"{wanted.name} must all have one type"
        if missing := set(map(kind_of, wanted.types)) - set(declared.constraint.types):
            yield f"{wanted.name} cannot be {sorted(missing)}"


def default_of(attribute):
    if not attribute.default_value.type:
        return None
    value = helper.get_attribute_value(attribute.default_value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def attribute_faults(theirs, ours):
    for name, wanted in theirs.items():
        if not (declared := ours.get(name)):
            yield f"lacks the attribute {name}"
            continue
        kind = wanted.type.name.lower().removeprefix("sparse_").removesuffix("_proto")
        if declared.kind != kind:
            yield f"{name} is of kind {declared.kind}, not {kind}"
        if declared.required != wanted.required:
            yield f"{name}: required is {declared.required}"
        default = default_of(wanted)
        if default is not None and not np.array_equal(declared.default, default):
            yield f"{name} defaults to {declared.default!r}, not {default!r}"
    for name in ours.keys() - theirs.keys():
        yield f"has the attribute {name}, which ONNX's lacks"


def faults(theirs):
    ours = operators.schema(theirs.name, theirs.since_version, theirs.domain)
    if not ours or ours.since != theirs.since_version:
        yield "is not declared"
        return
    if theirs.deprecated and not theirs.inputs:  # only marks the operator's end
        return
    names = {constraint.type_param_str for constraint in theirs.type_constraints}
    yield from parameter_faults(theirs.inputs, ours.inputs, names)
    yield from parameter_faults(theirs.outputs, ours.outputs, names)
    yield from attribute_faults(theirs.attributes, {each.name: each for each in ours.attributes})


def test_every_standard_operator_exists():
    standard = {(domain, name) for domain, name in HISTORY if domain in ("", "ai.onnx.ml")}
    assert sorted(standard - DECLARED.keys()) == sorted(LEFT_OUT)


@pytest.mark.parametrize(("domain", "name"), [key for key in DECLARED if key in HISTORY])
def test_declaration(domain, name):
    found = [
        f"{name}-{each.since_version} {fault}" for each in in_force(domain, name) for fault in faults(each)
    ]
    found = [fault for fault in found if not re.fullmatch("|".join(INTENDED), fault)]
    assert not found, "\n".join(found)
    versions = {each.since_version for each in HISTORY[domain, name]}
    assert set(DECLARED[domain, name].versions) - versions <= {EARLY.get(name)}


def test_an_operator_has_no_schema_before_its_first_opset():
    assert operators.schema("Gelu", 19) is None
    assert operators.schema("Gelu", 25).since == 20
    assert operators.schema("NoSuchOperator", 20) is None


def test_the_manual_lists_these_operators():
    assert (ROOT / "docs" / "operators.md").read_text() == operators.page() + "\n", "run `make docs`"
