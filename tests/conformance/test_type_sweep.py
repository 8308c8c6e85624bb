"""Every operator, in every version from opset 7 on, with every type that each of its constraints allows.

A template node is moved to the version and retyped, one constraint at a time, and ONNX's checker says whether
the result is valid. It must then give what onnx.reference gives for the same numbers in the template's own
types, or else in the new ones.
"""

import contextlib
import re
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from conformance import templates
from conformance.schemas import HISTORY, first_opset, in_force
from support import Seq, assert_same, model, reference, run
from support.cases import FED, Variant
from support.models import as_outputs
from support.values import as_value

TEMPLATES = templates.load()
WEIGHTS = Variant("constants after the first input", constant_from=1)
TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "stash_type")
RANDOM = re.compile("Random.*|Bernoulli|Multinomial")  # only their types and shapes are compared
RENAMED = {"constant_value": "value", "K": "k"}  # inputs that were attributes of another name

# What the sweep cannot reach, as regular expressions over "Operator-version constraint=type".
UNCOVERED = {
    r"ImageDecoder-.*": "the operator is left out",
    r"(Col2Im|GridSample)-\d+ T1?=tensor\(string\)": "strings cannot be added or interpolated",
}


def element_of(type_string):
    return getattr(TensorProto, re.search(r"(\w+)\)", type_string)[1].upper())


def dtype_of(type_string):
    return helper.tensor_dtype_to_np_dtype(element_of(type_string))


def each_tensor(function, value):
    if isinstance(value, list):
        return Seq([function(item) for item in value])
    return None if value is None else function(np.asarray(value))


def cast(array, dtype):
    """Text stands for numbers, with "" for 0. Complex numbers have an imaginary part that is worth losing."""
    if array.dtype == dtype or (array.dtype.kind, dtype.kind) == ("U", "O"):
        return array.astype(dtype)
    if array.dtype == object:
        array = np.array([float(text or 0) for text in array.flat]).reshape(array.shape)
    array = array.real.astype(np.float64) if array.dtype.kind not in "iu" else array
    if dtype.kind == "O":
        return np.array([f"{number:.9g}" if number else "" for number in array.flat], object).reshape(
            array.shape
        )
    if dtype.kind == "c":
        return np.asarray(array * (1 + 2j), dtype)
    return (array.astype(np.int64) if "int" in dtype.name else array).astype(dtype)


def fitted(array, dtype):
    """Numbers like these that the type can hold."""
    if array.dtype == dtype:
        return array
    numbers = cast(array, np.dtype(np.float64))
    if "int" in dtype.name or dtype.kind in "bO":
        if not np.isfinite(numbers).all():
            raise ValueError("not finite")
        low, high = (0, 1) if dtype.kind == "b" else (-99, 99) if dtype.kind == "O" else limits(dtype)
        numbers = np.round(numbers * (1 if abs(numbers).max(initial=0) > 2 or not (numbers % 1).any() else 3))
        numbers = np.clip(numbers if low else abs(numbers), low, high)
    elif dtype.itemsize == 1:
        top = float(ml_dtypes.finfo(dtype).max)
        numbers = np.where(
            np.isinf(numbers), numbers, np.clip(numbers, 0.25 if "e8m0" in dtype.name else -top, top)
        )
    return cast(np.asarray(numbers), dtype)


def limits(dtype):
    return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max


def parameter_at(parameters, position):
    return parameters[min(position, len(parameters) - 1)]


def moved(case, schema):
    """The case in another version, where some of its inputs may be attributes."""
    own = onnx.defs.get_schema(case.op, case.opset or 999, case.domain)
    inputs, attributes = [], dict(case.attributes)
    for position, value in enumerate(case.inputs):
        name = parameter_at(own.inputs, position).name
        if (rule := schema.attributes.get(RENAMED.get(name, name))) is None:
            inputs.append(value)
        elif value is not None:
            kind = rule.type.name
            items = [(int if "INT" in kind else float)(item) for item in value.flat]
            attributes[rule.name] = items if kind.endswith("S") else items[0]
    while inputs and inputs[-1] is None:
        inputs.pop()
    return replace(case, inputs=inputs, attributes=attributes, opset=first_opset(schema))


def spelt(declared):
    """A TypeProto as the schemas write it."""
    name = TensorProto.DataType.Name
    if declared.HasField("sequence_type"):
        return f"seq({spelt(declared.sequence_type.elem_type)})"
    if declared.HasField("map_type"):
        item = name(declared.map_type.value_type.tensor_type.elem_type)
        return f"map({name(declared.map_type.key_type)},{item})".lower()
    return f"tensor({name(declared.tensor_type.elem_type).lower()})"


def types_in(case):
    """The types of the node's inputs and outputs by name, as ONNX infers them. Raises if it is invalid."""
    graph, _ = case.build()
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = graph.ir_version, {case.domain: case.opset}
    onnx.checker.check_node(graph.graph.node[0], context)
    if case.op == "MeanVarianceNormalization":  # its function body is valid only in float
        graph.graph.output[0].type.CopyFrom(graph.graph.input[0].type)
    else:
        graph = onnx.shape_inference.infer_shapes(graph, check_type=True, strict_mode=True)
    return {value.name: spelt(value.type) for value in [*graph.graph.input, *graph.graph.output]}


def retypings(template, schema, constraint, type_string):
    """Yields pairs: the template with numbers that the type holds, and with that type."""
    template = replace(template, inputs=list(map(as_value, template.inputs)))
    if schema.name in templates.TYPED_BY_ATTRIBUTES:
        yield template, template
        return
    dtype = dtype_of(type_string)
    own = onnx.defs.get_schema(template.op, template.opset or 999, template.domain)
    names = {parameter.name for parameter in schema.inputs if parameter.type_str == constraint}
    if (
        names
        and schema.name in templates.STRINGS_BY_ATTRIBUTES
        and (dtype.kind == "O") != (template.inputs[0].dtype.kind in "OU")
    ):
        return
    if names:
        known = {parameter.name for parameter in schema.inputs} | {*schema.attributes, *RENAMED}

        def name_at(position):
            name = parameter_at(own.inputs, position).name
            return name if name in known else parameter_at(schema.inputs, position).name

        chosen = [value is not None and name_at(i) in names for i, value in enumerate(template.inputs)]
        kinds = {isinstance(value, Seq) for value, on in zip(template.inputs, chosen, strict=True) if on}
        if kinds != {type_string.startswith("seq")}:
            return
        # A sequence and the tensors that go into it have separate constraints, but one element type.
        if template.op == "SequenceInsert" and constraint != "I":
            chosen[:2] = True, True
        wide, narrow = list(template.inputs), list(template.inputs)
        for i in np.flatnonzero(chosen):
            original = (wide[i][0] if isinstance(wide[i], Seq) else wide[i]).dtype
            narrow[i] = each_tensor(lambda array: fitted(array, dtype), wide[i])
            wide[i] = each_tensor(lambda array, original=original: cast(array, original), narrow[i])
        yield replace(template, inputs=wide), replace(template, inputs=narrow)
        return
    yield template, template
    for name in set(TYPE_ATTRIBUTES) & schema.attributes.keys():
        yield template, replace(template, attributes=template.attributes | {name: element_of(type_string)})
    if isinstance(value := template.attributes.get("value"), np.ndarray):
        yield template, replace(template, attributes={"value": fitted(value, dtype)})
    if template.inputs:  # the output may follow the input
        first = parameter_at(schema.inputs, 0)
        tensor = f"tensor({TensorProto.DataType.Name(element_of(type_string)).lower()})"
        for same in {tensor, f"seq({tensor})"} & set(first.types):
            yield from retypings(template, schema, first.type_str, same)


def candidates(schema, constraint, type_string):
    """Yields the valid nodes that use the type, each with its oracles and its outputs' types."""
    for template in TEMPLATES[schema.domain, schema.name]:
        own = onnx.defs.get_schema(template.op, template.opset or 999, template.domain)
        if template.expected is not None and template.opset and own.since_version != schema.since_version:
            continue
        with contextlib.suppress(ValueError):
            for wide, narrow in retypings(template, schema, constraint, type_string):
                try:
                    types = types_in(case := moved(narrow, schema))
                except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                    continue
                for name, found in types.items():
                    role, position = re.fullmatch(r"(\D+)(\d+)", name).groups()
                    parameter = parameter_at(getattr(schema, f"{role}s"), int(position))
                    if (parameter.type_str, found) == (constraint, type_string.replace(" ", "")):
                        yield case, [wide, narrow], [types[each] for each in types if "output" in each]
                        break


def answers(oracles, types):
    """Yields what each oracle says, in the given types. An overflow or a NaN says nothing."""

    def retyped(array, type_string):
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("not finite")
        return array if "undefined" in type_string else cast(array, dtype_of(type_string))

    for oracle in oracles:
        try:
            outputs = reference(*oracle.build()) if oracle.expected is None else as_outputs(oracle.expected)
            yield [
                output if "map" in each else each_tensor(partial(retyped, type_string=each), output)
                for output, each in zip(outputs, types, strict=True)
            ]
        except Exception:
            continue


def assert_close(case, outputs, expected):
    """Within the rounding of the coarsest float among the inputs and outputs, or of the oracle's float32."""
    tensors = [
        each for value in [*case.inputs, *outputs] for each in (value if isinstance(value, list) else [value])
    ]
    halves = [
        float(ml_dtypes.finfo(each.dtype).eps)
        for each in tensors
        if "float16" in str(getattr(each, "dtype", ""))
    ]
    tolerance = 2 * max(halves, default=5e-5)
    for output, wanted in zip(outputs, expected, strict=True):
        if RANDOM.fullmatch(case.op):
            assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape)
        elif isinstance(output, np.ndarray) and output.dtype == object and case.op.startswith("Cast"):
            assert_same(cast(output, np.dtype(float)), cast(wanted, np.dtype(float)))
        elif isinstance(output, np.ndarray) and output.dtype.kind == "c":
            assert_same(
                *(np.stack([each.real, each.imag]) for each in (output, wanted)), tolerance, tolerance
            )
        else:
            assert_same(output, wanted, tolerance, tolerance)


def check_node(schema, constraint, type_string):
    """Returns whether there was a node to run."""
    for case, oracles, types in candidates(schema, constraint, type_string):
        expected = answers(oracles, types)
        if (wanted := next(expected, None)) is None:
            continue
        try:
            for variant in (FED, WEIGHTS) if len(case.inputs) > 1 else (FED,):
                outputs = run(*case.build(variant))
                try:
                    assert_close(case, outputs, wanted)
                except AssertionError:
                    if (wanted := next(expected, None)) is None:
                        raise
                    assert_close(case, outputs, wanted)
        except Exception as error:
            error.add_note(str(case))
            raise
        return True
    return False


def check_carrier(schema, type_string):
    x = fitted(templates.X[None], dtype_of(type_string))
    declared = helper.make_tensor_type_proto(element_of(type_string), None)
    if schema.name not in ("SequenceEmpty", "SequenceMap"):
        if "seq" in type_string:
            x, declared = Seq([x, x[0]]), helper.make_sequence_type_proto(declared)
        if "optional" in type_string and schema.name != "Optional":
            declared = helper.make_optional_type_proto(declared)
    nodes = templates.CARRIERS[schema.name].replace("TYPE", str(element_of(type_string)))
    if schema.name == "BitCast":
        dtype = dtype_of(type_string)
        bits = int((re.match(r"(?:u?int|float)([24])(?!\d)", dtype.name) or [0, 8 * dtype.itemsize])[1])
        nodes = nodes.replace("BITS", str(getattr(TensorProto, f"UINT{bits}", TensorProto.COMPLEX128)))
    if (schema.name, schema.since_version) == ("Scan", 8):
        nodes = nodes.replace("Scan(x)", 'Scan("", x)')
    graph = model(f"(x) => (y) {{ {nodes} }}", first_opset(schema), yes=True, zero=0, two=2)
    graph.graph.input[0].type.CopyFrom(declared)
    assert_same(run(graph, {"x": x}), [x])
    return True


def one_line(error):
    return " ".join(" ".join([str(error), *getattr(error, "__notes__", [])]).split())


def check(schema, constraint, type_string):
    if schema.name in templates.CARRIERS:
        return check_carrier(schema, type_string)
    return check_node(schema, constraint, type_string)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("domain", "name"), sorted(key for key in HISTORY if key[0] in ("", templates.ML)))
def test_types(domain, name, record_property):
    faults, count = [], 0
    for schema in in_force(domain, name):
        used = {parameter.type_str for parameter in [*schema.inputs, *schema.outputs]}
        for constraint in schema.type_constraints if not schema.deprecated else []:
            for type_string in constraint.allowed_type_strs if constraint.type_param_str in used else []:
                label = f"{name}-{schema.since_version} {constraint.type_param_str}={type_string}"
                if re.fullmatch("|".join(UNCOVERED), label):
                    continue
                count += 1
                try:
                    if not check(schema, constraint.type_param_str, type_string):
                        faults.append(f"{label}: no template serves")
                except Exception as error:
                    faults.append(f"{label}: {one_line(error)}")
    record_property("combinations", count)
    assert not faults, "\n".join(faults)
