"""Builds an OrtModel by the editor's calls."""

import ctypes as c

import numpy as np
from onnx import helper, numpy_helper

from ort.abi import Handle, sizes

_ATTRIBUTE_TYPES = {int: (1, c.c_int64), float: (3, c.c_float), bytes: (5, c.c_char_p)}


def attribute(api, name, value):
    if isinstance(value, bytes):
        return api.CreateOpAttr(name, value, len(value), 5, Handle)
    items = value if isinstance(value, list) else [value]
    kind, item = _ATTRIBUTE_TYPES[type(items[0])]
    return api.CreateOpAttr(name, (item * len(items))(*items), len(items), kind + (items is value), Handle)


def tensor_type(api, element=1, shape=None):
    """A str in the shape names a free dimension."""
    info = api.CreateTensorTypeAndShapeInfo(Handle)
    api.SetTensorElementType(info, element)
    if shape is not None:
        api.SetDimensions(info, sizes(*(-1 if isinstance(each, str) else each for each in shape)), len(shape))
    if shape:
        api.SetSymbolicDimensions(info, [each if isinstance(each, str) else "" for each in shape], len(shape))
    kind = api.CreateTensorTypeInfo(info, Handle)
    api.ReleaseTensorTypeAndShapeInfo(info)
    return kind


def value_info(api, name, element=1, shape=None):
    kind = tensor_type(api, element, shape)
    value = api.CreateValueInfo(name, kind, Handle)
    api.ReleaseTypeInfo(kind)
    return value


def node(api, operator, inputs, outputs, domain="", name="", **attributes):
    made = [attribute(api, *each) for each in attributes.items()]
    return api.CreateNode(
        operator, domain, name, inputs, len(inputs), outputs, len(outputs), made, len(made), Handle
    )


def graph_like(api, proto):
    """Sets no inputs or outputs if the GraphProto has none."""
    graph = api.CreateGraph(Handle)
    for declared, setter in [(proto.input, api.SetGraphInputs), (proto.output, api.SetGraphOutputs)]:
        values = []
        for each in declared:
            kind = each.type.tensor_type
            shape = [axis.dim_param or axis.dim_value for axis in kind.shape.dim]
            values.append(
                value_info(api, each.name, kind.elem_type, shape if kind.HasField("shape") else None)
            )
        if values:
            setter(graph, values, len(values))
    for each in proto.initializer:
        api.AddInitializerToGraph(graph, each.name, api.tensor(numpy_helper.to_array(each)), False)
    for each in proto.node:
        attributes = {item.name: helper.get_attribute_value(item) for item in each.attribute}
        made = node(api, each.op_type, list(each.input), list(each.output), each.domain, **attributes)
        api.AddNodeToGraph(graph, made)
    return graph


def model_of(api, graph, opsets):
    model = api.CreateModel(list(opsets), (c.c_int * len(opsets))(*opsets.values()), len(opsets), Handle)
    api.AddGraphToModel(model, graph)
    return model


def model_like(api, proto, opsets=None):
    imported = {each.domain: each.version for each in proto.opset_import}
    return model_of(api, graph_like(api, proto.graph), imported if opsets is None else opsets)


def outputs_of(api, session, **feeds):
    """All of them, by name."""
    names = names_of(api, session, "Output")
    values = api.run(session, {name: np.asarray(feed) for name, feed in feeds.items()}, names)
    return {name: api.array(value).tolist() for name, value in zip(names, values, strict=True)}


def names_of(api, session, role):
    count = getattr(api, f"SessionGet{role}Count")(session, c.c_size_t)
    name = getattr(api, f"SessionGet{role}Name")
    return [api.take_text(name(session, i, api.allocator, Handle)) for i in range(count)]
