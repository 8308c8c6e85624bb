"""What exporters do to a valid node. Each mutation changes a case, and says whether it found a place to."""

import numpy as np
from onnx import helper

from differential import catalog
from differential.draw import is_integer
from support.values import type_of

MUTATIONS = []


def mutation(weight=1):
    def register(function):
        MUTATIONS.extend([function] * weight)
        return function

    return register


def optional_positions(parameters, present):
    optional = (i for i, parameter in enumerate(parameters) if parameter.option.name == "Optional")
    return [i for i in optional if i < len(present) and present[i]]


def tensor_positions(case, condition=lambda x: True):
    return [i for i, x in enumerate(case.inputs) if isinstance(x, np.ndarray) and condition(x)]


def plain_inputs(case):
    """The names of the fed tensors whose declarations the generator left open."""
    feeds = case.feeds().items()
    return [name for name, x in feeds if isinstance(x, np.ndarray) and name not in case.input_types]


@mutation(4)
def omitted_input(d, case):
    positions = optional_positions(d.schema.inputs, [x is not None for x in case.inputs])
    for position in d.sample(positions, d.randint(min(1, len(positions)), len(positions))):
        case.inputs[position] = None
    while d.chance(0.8) and case.inputs and case.inputs[-1] is None:
        case.inputs.pop()
    return positions


@mutation(3)
def omitted_output(d, case):
    positions = optional_positions(d.schema.outputs, case.outputs)
    count = min(d.randint(1, max(len(positions), 1)), len(positions), sum(case.outputs) - 1)
    for position in d.sample(positions, count):
        case.outputs[position] = False
    while d.chance(0.8) and not case.outputs[-1]:
        case.outputs.pop()
    return count


@mutation(4)
def omitted_attribute(d, case):
    rules = d.schema.attributes
    names = [name for name in case.attributes if name in rules and not rules[name].required]
    return names and case.attributes.pop(d.choice(names)) is not None


@mutation(3)
def scalar_for_vector(d, case):
    """And the other way round."""
    if positions := tensor_positions(case, lambda x: x.shape in ((), (1,))):
        position = d.choice(positions)
        case.inputs[position] = case.inputs[position].reshape([1] * (1 - case.inputs[position].ndim))
    return positions


@mutation()
def leading_axis(d, case):
    if positions := tensor_positions(case, lambda x: x.ndim == 1):
        position = d.choice(positions)
        case.inputs[position] = case.inputs[position][None]
    return positions


@mutation()
def repeated_axis(d, case):
    if isinstance(axes := case.attributes.get("axes"), list):
        case.attributes["axes"] = [*axes, d.choice(axes)]
        return True
    for position in tensor_positions(case, lambda x: x.ndim == 1 and x.size and is_integer(x.dtype)):
        if position < len(d.schema.inputs) and d.schema.inputs[position].name == "axes":
            case.inputs[position] = np.append(case.inputs[position], d.choice(case.inputs[position]))
            return True
    return False


@mutation()
def flag_of_two(d, case):
    rules = d.schema.attributes
    names = [name for name, value in case.attributes.items() if type(value) is int and value == 1]
    if names := [name for name in names if name in FLAGS and name in rules]:
        case.attributes[d.choice(names)] = 2
    return names


FLAGS = {"keepdims", "transA", "transB", "upper", "largest", "select_last_index", "ceil_mode", "allowzero"}


@mutation()
def unknown_attribute(d, case):
    """One that the operator has at another opset, or never. ORT takes them only on a few operators."""
    if d.chance(0.7):
        return False
    others = {name: rule for schema in catalog.schemas()[case.op] for name, rule in schema.attributes.items()}
    names = sorted(name for name in others if name not in d.schema.attributes)
    values = {"INT": 1, "FLOAT": 1.0, "STRING": "none", "INTS": [0], "FLOATS": [1.0]}
    name = d.choice([*names, "exporter_note"])
    case.attributes[name] = values.get(others[name].type.name, 1) if name in others else 1
    return True


@mutation()
def input_used_twice(d, case):
    positions = tensor_positions(case)
    constraint = [d.schema.inputs[min(i, len(d.schema.inputs) - 1)].typeStr for i in range(len(case.inputs))]
    kind = {i: (constraint[i], case.inputs[i].dtype, case.inputs[i].shape) for i in positions}
    pairs = [(i, j) for i in positions for j in positions if i < j and kind[i] == kind[j]]
    pairs = [(i, j) for i, j in pairs if is_operand(d, j)]
    if pairs:
        first, second = d.choice(pairs)
        case.inputs[second] = case.inputs[first]

        def edit(model):
            names = model.graph.node[0].input
            if second < len(names) and names[first] and names[second] and same(case, first, second):
                names[second] = names[first]

        case.edits.append(edit)
    return pairs


def is_operand(d, position):
    """Not a parameter whose values the generator had to choose with care, such as a variance."""
    parameter = d.schema.inputs[min(position, len(d.schema.inputs) - 1)]
    return parameter.option.name == "Variadic" or parameter.name in ("B", "Y", "K", "V", "key", "value")


def same(case, first, second):
    return case.inputs[first] is case.inputs[second]


@mutation()
def output_listed_twice(d, case):
    case.edits.append(lambda model: model.graph.output.append(model.graph.output[0]))
    return True


def unknown_rank(d, case):
    for name in plain_inputs(case):
        case.input_types[name] = type_of(case.values()[name])
        case.input_types[name].tensor_type.ClearField("shape")
    return True


def declared_as_scalar(d, case):
    if names := [name for name in plain_inputs(case) if case.values()[name].ndim]:
        name = d.choice(names)
        case.input_types[name] = type_of(np.zeros((), case.values()[name].dtype))
    return names


def wrong_declared_output(d, case):
    """Only where the schema tells the type, which must be right."""
    parameter = d.schema.outputs[0]
    typed = any(p.typeStr == parameter.typeStr and p.option.name == "Single" for p in d.schema.inputs)
    if 0 in case.output_types or not typed or not d.type_text(parameter.name).startswith("tensor"):
        return False
    case.output_types[0] = helper.make_tensor_type_proto(d.element_type(parameter.name), d.shape())
    return True


def constants_listed_as_inputs(d, case):
    def edit(model):
        for tensor in model.graph.initializer:
            model.graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )

    case.edits.append(edit)
    return case.constants


DECLARATIONS = [unknown_rank, declared_as_scalar, wrong_declared_output, constants_listed_as_inputs]


def mutate(d, case):
    def apply(function):
        applied = function(d, case)
        case.mutations += [function.__name__] * bool(applied)
        return applied

    for _ in range(d.pick(0, 0, 1, 1, 2)):
        any(apply(function) for function in d.sample(MUTATIONS, 2))
    share = d.pick(0, 0.5, 1)
    tensors = [name for name, x in case.values().items() if isinstance(x, np.ndarray)]
    case.constants |= {name for name in tensors if name not in case.input_types and d.chance(share)}
    case.constants &= set(tensors) - {f"x{i}" for i in case.in_place.values()}
    case.fixed = case.fixed and d.chance()
    if d.chance(0.25):
        apply(d.choice(DECLARATIONS))
