"""Sequences and optionals, and Identity, which passes them on."""

import numpy as np
from onnx import helper

from differential.draw import is_native
from differential.families.shape import parts
from differential.generators import generates
from support.values import Seq, type_of


def item_type(d, constraint):
    """One that ORT's Python can put into a sequence."""
    dtype = d.dtype(constraint)
    return dtype if is_native(dtype) else np.dtype(np.float32)


def sequence(d, dtype):
    return Seq([d.tensor(dtype, d.shape(high=2)) for _ in range(d.randint(0, 4))], dtype)


@generates("SequenceEmpty")
def empty(d):
    return d.case([], dtype=d.element_type(item_type(d, "S")))


@generates("SequenceConstruct")
def construct(d):
    return d.case(d.tensor(item_type(d, "T"), d.shape()) for _ in range(d.randint(1, 3)))


@generates("SequenceLength SequenceAt SequenceErase")
def read(d):
    items = sequence(d, item_type(d, "S"))
    return d.case([items, d.indices("I", [], len(items))])


@generates("SequenceInsert")
def insert(d):
    items = sequence(d, item_type(d, "S"))
    return d.case([items, d.tensor(items.dtype, d.shape()), d.tensor("I", [], -len(items), len(items))])


@generates("SplitToSequence")
def split(d):
    x = d.tensor(item_type(d, "T"), d.shape(low=1))
    axis = d.axis(x.ndim)
    sizes = d.pick(d.randint(1, 6), 1, parts(d, x.shape[axis], d.randint(1, 3)))
    return d.case([x, d.array("I", sizes)], axis=axis, keepdims=d.flag())


@generates("ConcatFromSequence")
def concat(d):
    dtype, stacks = item_type(d, "S"), d.flag()
    shape = d.shape(low=1 - stacks, high=3)
    axis = d.axis(len(shape) + stacks)
    items = []
    for _ in range(d.randint(1, 3)):
        piece = [size if stacks or i != axis % len(shape) else d.size() for i, size in enumerate(shape)]
        if piece and d.chance(0.1):
            piece = d.shape(d.pick(1, len(shape), len(shape)))
            piece[d.randrange(len(piece))] = 0
        items.append(d.tensor(dtype, piece))
    return d.case([Seq(items)], axis=axis, new_axis=stacks)


def content(d, constraint):
    dtype = item_type(d, constraint)
    return sequence(d, dtype) if "seq" in d.type_text(constraint) else d.tensor(dtype, d.shape())


@generates("Optional")
def optional(d):
    value = content(d, "V")
    return d.case([value], type=type_of(value, fixed=False))


@generates("Identity OptionalGetElement OptionalHasElement")
def optional_element(d):
    value = content(d, "input")
    declared = {"x0": helper.make_optional_type_proto(type_of(value))}
    return d.case([value], settings={"input_types": declared if "optional" in d.type_text("input") else {}})
