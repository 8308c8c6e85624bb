"""Control flow as onnxscript writes it, against the same steps in plain Python."""

import numpy as np
import pytest
from onnxscript import BOOL, FLOAT, INT64, graph, script
from onnxscript import opset18 as op

from exporters.judge import judge

PROGRAMS = []


def program(plain):
    """Pairs a script with a function that gives its outputs."""

    def register(scripted):
        PROGRAMS.append(pytest.param(scripted, plain, id=scripted.name))
        return scripted

    return register


def doubled(x, trips, limit=np.inf):
    """The values after each trip, and the first."""
    steps = [x]
    while len(steps) <= trips and (len(steps) == 1 or steps[-1].sum() <= limit):
        steps.append(steps[-1] * 2)
    return steps


@program(lambda x, n: [x + sum(range(n))])
@script()
def counted(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    total = op.Identity(x)
    for i in range(n):
        total = total + op.Cast(i, to=1)
    return total


@program(lambda x, n: [doubled(x, n, 20)[-1]])
@script()
def for_with_break(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    y = op.Identity(x)
    for _i in range(n):
        y = y * 2.0
        enough = op.ReduceSum(y, keepdims=0) > 20.0
        if enough:
            break
    return y


@program(lambda x, n: [doubled(x, n)[-1], max(n, 0)])
@script()
def while_loop(x: FLOAT[None], n: INT64) -> (FLOAT[None], INT64):
    y = op.Identity(x)
    trips = op.Constant(value_int=0)
    going = trips < n
    while going:
        y = y * 2.0
        trips = trips + 1
        going = trips < n
    return y, trips


@program(lambda x, n: [doubled(x, 99, 20)[-1] if x.sum() > 0 else x])
@script()
def while_with_break(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    y = op.Identity(x)
    going = op.ReduceSum(y, keepdims=0) > 0.0
    while going:
        y = y * 2.0
        going = op.ReduceSum(y, keepdims=0) > 0.0
        enough = op.ReduceSum(y, keepdims=0) > 20.0
        if enough:
            break
    return y


@program(lambda x, n: [np.r_[x, x] if n > 2 else -x if n > 0 else x[:1]])
@script()
def branches_of_other_shapes(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    if n > 2:
        y = op.Concat(x, x, axis=0)
    elif n > 0:
        y = -x
    else:
        y = x[:1]
    return y


@program(lambda x, n: [x[n] if 0 <= n < len(x) else -1])
@script(default_opset=op)
def guarded_index(x: FLOAT[None], n: INT64) -> FLOAT:
    y = op.Constant(value_float=-1.0)
    if op.And(n >= 0, n < op.Size(x)):
        y = op.Gather(x, n)
    return y


@program(lambda x, n: [x + sum(min(i, 3) if i % 2 else -1 for i in range(n))])
@script()
def nested(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    y = op.Identity(x)
    for i in range(n):
        if op.Mod(i, 2) == 1:
            for j in range(i):
                y = y + 1.0
                third = j == 2
                if third:
                    break
        else:
            y = y - 1.0
    return y


@program(lambda x, n: [np.concatenate(doubled(x, n))] * 2)
@script()
def growing(x: FLOAT[None], n: INT64) -> (FLOAT[None], FLOAT[None]):
    y = op.Identity(x)
    joined = op.Identity(x)
    items = op.SequenceConstruct(x)
    for _i in range(n):
        y = y * 2.0
        joined = op.Concat(joined, y, axis=0)
        items = op.SequenceInsert(items, y)
    return joined, op.ConcatFromSequence(items, axis=0)


@program(lambda x, n: [doubled(doubled(x, n, 20)[-1] / 16, n, 20)[-1]])
@script()
def calling(x: FLOAT[None], n: INT64) -> FLOAT[None]:
    return for_with_break(op.Div(for_with_break(x, n), 16.0), n)


@program(lambda x, n: [doubled(x, min(n, 3))[-1], np.array(doubled(x, min(n, 3))[1:])])
@script()
def scanned_values(x: FLOAT[None], n: INT64) -> (FLOAT[None], FLOAT[None, None]):
    @graph()
    def body(i: INT64, going: BOOL, y: FLOAT[None]):
        twice = y * 2.0
        return i < 2, twice, op.Identity(twice)

    last, steps = op.Loop(n, None, x, body=body)
    return last, steps


@program(lambda x, n: [n + x.sum(), n + x.cumsum()])
@script()
def running_sum(x: FLOAT[None], n: INT64) -> (FLOAT, FLOAT[None]):
    @graph()
    def body(before: FLOAT, item: FLOAT):
        after = before + item
        return after, op.Identity(after)

    total, sums = op.Scan(op.Cast(n, to=1), x, body=body, num_scan_inputs=1)
    return total, sums


@pytest.mark.parametrize(("scripted", "plain"), PROGRAMS)
def test_program(scripted, plain):
    model = scripted.to_model_proto()
    for x, n in [([1, 2], 9), ([1, 2], 0), ([-1, 0.5, -3], 2), ([30], -1), ([0.25], 4)]:
        x = np.float32(x)
        judge(model, {"x": x, "n": np.array(n)}, plain(x, n))
