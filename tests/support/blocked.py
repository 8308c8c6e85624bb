"""Models in ONNX Runtime's blocked layout, for this CPU's block size and for the other one."""

import functools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from support.oracles import OrtCase

NCHWC = "com.microsoft.nchwc"


@functools.cache
def native_block_size():
    case = OrtCase("ReorderInput", [np.zeros((1, 4, 1, 1), np.float32)], domain=NCHWC)
    return case.judge(*case.build())[0].shape[1]


def optimised(model, path, level="ORT_ENABLE_ALL"):
    """What ONNX Runtime saves."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(path)


def padded(array, axis, block):
    return np.pad(array, [(0, -size % block * (i == axis)) for i, size in enumerate(array.shape)])


def blocked_filters(filters, block):
    inner = block if filters.shape[1] >= block else 1
    filters = padded(padded(filters, 0, block), 1, inner)
    outputs, inputs = filters.shape[:2]
    split = filters.reshape(outputs // block, block, inputs // inner, inner, -1)
    return split.transpose(0, 2, 4, 3, 1).reshape(filters.shape)


def with_blocked_convolutions(model, block):
    """Blocks each Conv that ONNX Runtime would, with its own reorderings around it."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    del graph.node[:]
    for node in model.graph.node:
        fits = node.op_type == "Conv" and all(name in constants for name in node.input[1:])
        graph.node.extend((fits and _blocked_convolution(node, constants, block)) or [node])
    used = {name for node in graph.node for name in node.input}
    del graph.initializer[:]
    graph.initializer.extend(
        numpy_helper.from_array(constants[name], name) for name in constants if name in used
    )
    if all(entry.domain != NCHWC for entry in result.opset_import):
        result.opset_import.append(helper.make_opsetid(NCHWC, 1))
    return result


def _blocked_convolution(node, constants, block):
    (x, *parameters), (y,) = node.input, node.output
    filters = constants[parameters[0]]
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    (outputs, inputs), groups = filters.shape[:2], attributes.get("group", 1)
    reads_plain = groups == 1 and inputs < block
    if groups == 1:
        fits = reads_plain or inputs % 4 == 0
    elif inputs == 1 and outputs == groups:
        fits, attributes["group"] = groups % 4 == 0, groups + -groups % block
    else:
        fits = inputs % block == 0 and outputs % (groups * block) == 0
    if not fits or filters.ndim != 4:
        return None
    values = [
        blocked_filters(filters, block),
        *(padded(constants[name], 0, block) for name in parameters[1:]),
    ]
    names = [f"{y}/parameter{i}" for i in range(len(values))]
    constants.update(zip(names, values, strict=True))
    make = functools.partial(helper.make_node, domain=NCHWC)
    return [
        *([] if reads_plain else [make("ReorderInput", [x], [f"{y}/input"])]),
        make("Conv", [x if reads_plain else f"{y}/input", *names], [f"{y}/blocked"], **attributes),
        make("ReorderOutput", [f"{y}/blocked"], [y], channels=outputs),
    ]
