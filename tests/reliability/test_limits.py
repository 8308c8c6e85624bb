"""Small files that ask for too much. Each is handled within 2 GB and 20 seconds of CPU time."""

import re
import sys
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import assert_model, model
from support.models import wrap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they rely on Linux's limits")

CAPPED = """
    import resource
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if "LD_PRELOAD" not in os.environ:  # a sanitizer reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    try:
        stage = "load"
        loaded = session("model", threads=1)
        stage, options = "run", lissom.RunOptions()
        stopper = threading.Timer(1, setattr, [options, "terminate", True])
        stopper.daemon = True
        stopper.start()
        loaded.run(None, {}, options)
    except lissom.Error as error:
        print(f"{stage}: {error}")
"""


def constant_graph(nodes, **constants):
    return model(f"() => (y) {{ {nodes} }}", **{name: np.array(value) for name, value in constants.items()})


def with_pixels(nodes):
    """What is planned for an operator must not grow with a result that can never be allocated."""
    sizes = {"wide": [1, 1, 1 << 33], "long": [1, 1, 1 << 26], "pads": [0] * 5 + [1 << 50], "length": 1 << 26}
    return constant_graph(nodes, empty=[1 << 50, 0], x=np.float32([[[1, 2]]]), **sizes)


def nested_branches(depth):
    """As bytes, since protobuf itself refuses to nest so deep."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    return field(7, graph) + field(8, b"\x10\x12")


def nested_functions(depth, calls):
    """Each function calls the one before it several times."""
    functions = []
    for level in range(depth):
        kind, domain = (f"F{level - 1}", "local") if level else ("Neg", "")
        nodes = [helper.make_node(kind, [f"t{i}"], [f"t{i + 1}"], domain=domain) for i in range(calls)]
        functions.append(helper.make_function("local", f"F{level}", ["t0"], [f"t{calls}"], nodes, []))
    graph = constant_graph(f"y = local.F{depth - 1}(x)", x=[1.5])
    graph.functions.extend(functions)
    return graph


def doubling_constants():
    nodes = " ".join(f"t{i + 1} = Concat <axis = 0> (t{i}, t{i})" for i in range(45))
    return constant_graph(f"{nodes} y = ReduceSum(t45)", t0=[1.5])


def many_large_folds():
    nodes = " ".join(f"t{i + 1} = Add(t{i}, one)" for i in range(5000))
    return constant_graph(
        f"t0 = Range(zero, end, one) {nodes} y = Gather(t5000, end)", zero=0, one=1, end=100_000
    )


def huge_sparse_tensor():
    values = helper.make_tensor("y", TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [0])
    sparse = helper.make_sparse_tensor(values, indices, [1 << 20, 1 << 20])
    return wrap(helper.make_graph([], "g", [], [onnx.ValueInfoProto(name="y")], sparse_initializer=[sparse]))


CASES = {
    "nesting": (lambda: nested_branches(66), "load: .*nest more than 64 deep"),
    "nested functions": (lambda: nested_functions(66, 1), "load: .*nest more than 64 deep"),
    "function expansion": (lambda: nested_functions(20, 8), "load: .*functions expand to too large a graph"),
    "stored rank": (
        lambda: model(f"(float[{','.join('1' * 65)}] x) => (y) {{ y = Neg(x) }}"),
        "load: .*more than 64 dimensions",
    ),
    "computed rank": (lambda: constant_graph("y = Reshape(x, s)", x=1.5, s=[1] * 100_000), "load: .*64"),
    "size product": (lambda: constant_graph("y = Expand(x, s)", x=1.5, s=[1 << 32] * 2), "too many elements"),
    "huge result": (
        lambda: constant_graph("y = ConstantOfShape(s)", s=[1 << 20] * 2),
        "run: .*out of memory",
    ),
    "sparse tensor": (huge_sparse_tensor, "load: .*too large to be made dense"),
    "doubling folds": (doubling_constants, "run: .*out of memory"),
    "many large folds": (many_large_folds, "run: .*(index 100000|cancelled)"),
    "slow fold": (
        lambda: constant_graph(
            "y = MaxPool <kernel_shape = [100000], pads = [0, 0]> (x)", x=np.ones((1, 1, 900_000))
        ),
        "run: .*cancelled",
    ),
    **{
        f"tables of {nodes}": (partial(with_pixels, nodes), "out of memory")
        for nodes in [
            'y = Resize(x, "", "", wide)',
            'y = Resize <mode = "linear"> (x, "", "", wide)',
            'y = Resize <mode = "cubic", antialias = 1> (x, "", "", long)',
            "p = Pad(x, pads)  y = AveragePool <kernel_shape = [2], pads = [0, 1]> (p)",
            "y = ConvTranspose <strides = [2147483647]> (x, x)",
            "y = DFT(x, length)",
            "e = ConstantOfShape(empty)  y = Unique <axis = 0> (e)",
        ]
    },
    "pattern": (
        lambda: constant_graph(
            'y = RegexFullMatch <pattern = "((a{999}){999}){999}"> (x)', x=np.array(["a"], object)
        ),
        "load: .*too large",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_quick_and_clear_refusal(name, script, tmp_path):
    make, message = CASES[name]
    graph = make()
    (tmp_path / "model.onnx").write_bytes(graph if isinstance(graph, bytes) else graph.SerializeToString())
    assert re.search(message, script(CAPPED))


def test_a_stride_too_wide_to_plan_by_phases():
    expected = np.zeros((1, 1, 20003), np.float32)
    expected[..., :3], expected[..., -3:] = [2, 4, 6], [-1, -2, -3]
    text = "(float[1,1,2] x) => (y) { y = ConvTranspose <strides = [20000]> (x, w) }"
    assert_model(model(text, w=np.float32([[[1, 2, 3]]])), {"x": np.float32([[[2, -1]]])}, expected)
