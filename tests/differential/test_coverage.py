"""Lissom has all that the installed ONNX Runtime runs on the CPU, in each version and type."""

import pytest
from onnx import helper
from onnxruntime.capi import _pybind_state as ort

from differential import catalog
from differential.draw import dtype_of
from differential.trial import ask_ort
from lissom import operators


def kind_of(type_text):
    """Such as "tensor(float)", in the words of a `Constraint`."""
    outer, _, inner = type_text.removesuffix(")").partition("(")
    return inner if outer == "tensor" else {"seq": "sequence", "sparse_tensor": "sparse"}.get(outer, outer)


def lacks(variant, ours):
    theirs = variant.schema
    if not ours:
        yield "the operator"
        return
    if ours.since != theirs.since_version:
        yield f"version {theirs.since_version}"
    for side, parameters, own in (
        ("input", theirs.inputs, ours.inputs),
        ("output", theirs.outputs, ours.outputs),
    ):
        for position, parameter in enumerate(parameters):
            if position >= len(own):
                yield f"the {side} {parameter.name}"
                continue
            for kind in map(kind_of, variant.types.get(parameter.typeStr, [parameter.typeStr])):
                if kind not in own[position].constraint.types:
                    yield f"{kind} for {parameter.name}"
    for name in theirs.attributes.keys() - {attribute.name for attribute in ours.attributes}:
        yield f"the attribute {name}"


def gaps(schema_of):
    """By operator. The catalog has ORT's kernels, and the functions that it inlines."""
    found = {}
    for name in catalog.schemas():
        for variant in catalog.variants(name):
            for opset in {variant.opsets[0], variant.opsets[-1]}:
                for gap in lacks(variant, schema_of(variant.schema.name, opset, variant.schema.domain)):
                    found.setdefault(name, set()).add(gap)
    return found


def test_nothing_is_missing():
    found = gaps(operators.schema)
    assert not found, "\n".join(f"{name} lacks {', '.join(sorted(found[name]))}" for name in sorted(found))


def test_the_catalog_has_each_kernel():
    kernels = [kernel for kernel in ort.get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
    names = {catalog.qualified(kernel.domain, kernel.op_name) for kernel in kernels}
    assert len(names) > 300
    assert {name for name in names if not catalog.variants(name)} == set()


SOME_VALUES = {"INT": 2, "FLOAT": 1.0, "STRING": "a", "INTS": [1, 1], "FLOATS": [1.0]}


def lone_node(schema, shape):
    """A model with only what the schema requires, in float if it may be."""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}

    def declare(parameters, prefix, sizes):
        for i, parameter in enumerate(parameters):
            types = allowed.get(parameter.typeStr, [parameter.typeStr])
            dtype = dtype_of("tensor(float)" if "tensor(float)" in types else min(types))
            given = parameter.option.name != "Optional" or i == 0
            element = helper.np_dtype_to_tensor_dtype(dtype)
            yield helper.make_tensor_value_info(f"{prefix}{i}" * given, element, sizes)

    sides = [*declare(schema.inputs, "x", shape)], [*declare(schema.outputs, "y", None)]
    attributes = {
        name: SOME_VALUES[rule.type.name] for name, rule in schema.attributes.items() if rule.required
    }
    names = (" ".join(each.name for each in side).rstrip().split(" ") for side in sides)
    node = helper.make_node(schema.name, *names, domain=schema.domain, **attributes)
    graph = helper.make_graph([node], "lone", *([each for each in side if each.name] for side in sides))
    opsets = [
        helper.make_opsetid(*entry) for entry in ({"": 21} | {schema.domain: schema.since_version}).items()
    ]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def test_no_other_schema_runs_as_a_function():
    """Python cannot see the function bodies of ORT's own schemas, so it is asked to load a node of each."""
    others = [group[-1] for name, group in catalog.schemas().items() if not catalog.variants(name)]
    others = [schema for schema in others if not schema.deprecated and schema.inputs]
    jobs = [(schema, shape) for schema in others for shape in (None, [2] * 3, [4] * 4)]
    answers = ask_ort([(lone_node(*job), {}) for job in jobs])
    loaded = {
        catalog.qualified(schema.domain, schema.name)
        for (schema, _), answer in zip(jobs, answers, strict=True)
        if "missing from input feed" in str(answer)
    }
    # These are for providers. They inherit ONNX's bodies, which take the channels to come first.
    assert loaded == {"com.ms.internal.nhwc::DepthToSpace", "com.ms.internal.nhwc::SpaceToDepth"}


def without_doubles(schema):
    first = schema.inputs[0]
    types = tuple(name for name in first.constraint.types if name != "double")
    return schema._replace(inputs=[first._replace(constraint=first.constraint._replace(types=types))])


@pytest.mark.parametrize(
    ("op", "spoil", "gap"),
    [
        ("com.microsoft.nchwc::Conv", lambda schema: None, "the operator"),
        ("Relu", lambda schema: schema._replace(since=min(schema.since, 13)), "version 14"),
        ("Relu", without_doubles, "double for X"),
        ("Conv", lambda schema: schema._replace(inputs=schema.inputs[:2]), "the input B"),
        ("Softmax", lambda schema: schema._replace(attributes=[]), "the attribute axis"),
    ],
)
def test_a_planted_gap_is_found(op, spoil, gap):
    def schema_of(name, opset, domain):
        schema = operators.schema(name, opset, domain)
        return spoil(schema) if catalog.qualified(domain, name) == op else schema

    assert gaps(schema_of) == gaps(operators.schema) | {op: {gap}}
