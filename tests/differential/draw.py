"""The seeded choices from which generators make cases."""

import math
import random

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from differential.case import Case

WORDS = ["", "a", "b", "A", "ab", "a b", "é", "日本", "0", "1", "-1.5"]


def dtype_of(type_text):
    """The innermost element type of, say, "seq(tensor(float))"."""
    element = type_text.rstrip(")").rpartition("(")[2].rpartition(",")[2].strip()
    return np.dtype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element.upper())))


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def is_integer(dtype):
    return "int" in np.dtype(dtype).name


def is_native(dtype):
    """Whether it is one of numpy's own types, which alone ORT's Python converts."""
    return dtype.type.__module__ == "numpy"


class Draw(random.Random):
    """Has `op`, `opset`, `version` (the schema's), ORT's `schema`, and `types`: one for each constraint."""

    def __init__(self, op, variant, types, seed):
        super().__init__(f"{op} {seed}")
        self.op = op
        self.schema = variant.schema
        self.version = variant.schema.since_version
        self.opset = self.choice(variant.opsets)
        self.allowed_types = variant.types
        self.types = {name: self._usual(choices) for name, choices in variant.types.items()} | types

    def _usual(self, types):
        """Mostly not float16, for which ORT casts."""
        chosen = self.choice(types)
        return self.choice(types) if chosen == "tensor(float16)" else chosen

    def chance(self, probability=0.5):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def flag(self):
        return self.randint(0, 1)

    def has(self, name):
        """Whether this version has an input, output or attribute of that name."""
        return self._parameter(name) is not None or name in self.schema.attributes

    def _parameter(self, name):
        return next((p for p in [*self.schema.inputs, *self.schema.outputs] if p.name == name), None)

    def type_text(self, name):
        """The type of a parameter or a constraint, such as "seq(tensor(float))"."""
        parameter = self._parameter(name)
        constraint = parameter.typeStr if parameter else name
        return self.types[constraint] if "(" not in constraint else constraint

    def dtype(self, what):
        """Of a parameter or constraint, given by name. A numpy type stands for itself."""
        return dtype_of(self.type_text(what)) if isinstance(what, str) else np.dtype(what)

    def element_type(self, what):
        """The same as ONNX's number, for attributes such as `to`."""
        return helper.np_dtype_to_tensor_dtype(self.dtype(what))

    def size(self, empty=True):
        """Mostly small, now and then 0 or longer than a vector register."""
        if empty and self.chance(0.06):
            return 0
        return self.pick(9, 17, 35) if self.chance(0.05) else self.pick(1, 1, 2, 2, 3, 3, 4, 5)

    def shape(self, rank=None, low=0, high=4, empty=True):
        rank = self.randint(low, high) if rank is None else rank
        while math.prod(shape := [self.size(empty) for _ in range(rank)]) > 2000:
            pass
        return shape

    def broadcastable(self, shape):
        """A shape that broadcasts to the given one."""
        start = 0 if self.chance() else self.randint(0, len(shape))
        return [1 if self.chance(0.25) else size for size in shape[start:]]

    def axis(self, rank):
        """Negative ones too, at every opset. For rank 0, it is 0 or -1."""
        return self.randrange(-max(rank, 1), max(rank, 1))

    def axes(self, rank, low=0):
        """Distinct, in any order, and perhaps negative."""
        chosen = self.sample(range(rank), self.randint(min(low, rank), rank))
        return [axis - rank if self.chance(0.3) else axis for axis in chosen]

    def tensor(self, what, shape, low=-4, high=4, edge=False):
        """Values in [low, high], often with ties. With `edge`, some tensors also get extreme values."""
        dtype, count = self.dtype(what), math.prod(shape)
        generator = np.random.default_rng(self.getrandbits(32))
        if dtype.kind == "O":
            values = np.array(self.choices(WORDS, k=count), object)
        elif dtype.kind == "b":
            values = generator.random(count) < 0.5
        elif is_integer(dtype):
            limits = ml_dtypes.iinfo(dtype)
            least = max(math.ceil(low), limits.min)
            values = generator.integers(least, max(least, min(int(high), limits.max)), count, endpoint=True)
        else:
            values = generator.uniform(low, high, count)
            values = np.clip(np.round(values * 2) / 2, low, high) if self.chance(0.4) else values
        with np.errstate(all="ignore"):
            values = values.astype(dtype)
            if edge and count and dtype.kind not in "Ob" and self.chance(0.35):
                extremes = self.sample(edge_values(dtype), self.randint(1, 3))
                for _ in range(self.randint(1, 1 + count // 2)):
                    values[self.randrange(count)] = np.array(self.choice(extremes)).astype(dtype)
        return values.reshape(shape)

    def array(self, what, values):
        return np.array(values).astype(self.dtype(what))

    def indices(self, what, shape, size):
        """Into an axis of that size, from either end."""
        return self.tensor(what, shape, -size if self.chance() else 0, max(size - 1, 0))

    def ints(self, name, values):
        """An attribute that may be an empty list, whose kind Python does not tell."""
        return values or helper.make_attribute(name, [], attr_type=onnx.AttributeProto.INTS)

    def case(self, inputs, outputs=None, settings=None, **attributes):
        """Drops the inputs and attributes that this version lacks. `settings` are further fields of `Case`.

        Without `outputs`, the node has all of the schema's.
        """
        attributes = {
            name: self.ints(name, value) if isinstance(value, list) else value
            for name, value in attributes.items()
            if name in self.schema.attributes
        }
        inputs = list(inputs)[: self.schema.max_input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = len(self.schema.outputs) if outputs is None else outputs
        return Case(self.op, self.opset, inputs, attributes, outputs, **(settings or {}))


def edge_values(dtype):
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        return [limits.min, limits.min + 1, limits.max, limits.max - 1, 0, 1]
    largest = float(ml_dtypes.finfo(dtype).max)
    return [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 100.0, -100.0, 1e-20, largest, -largest]
