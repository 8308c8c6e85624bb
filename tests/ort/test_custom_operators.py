"""The operators of custom_operators.c, through the C ABI and from Python."""

import ctypes as c
from pathlib import Path

import numpy as np
import pytest

import lissom
from lissom.cli.standin_files import c_library
from ort.abi import FAIL, INVALID_ARGUMENT, INVALID_GRAPH, NOT_IMPLEMENTED, Handle, compile_c, refused
from support import assert_same, model, ramp

X = ramp(5, 3) - 7


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("operators") / "liboperators.so"
    return compile_c(Path(__file__).with_name("custom_operators.c"), path, "-shared", "-fPIC")


@pytest.fixture
def load(ort, library):
    def load(text, **initializers):
        options = ort.CreateSessionOptions(Handle)
        try:
            ort.RegisterCustomOpsLibrary_V2(options, library)
            return ort.session(model(text, **initializers), options)
        finally:
            ort.ReleaseSessionOptions(options)

    return load


@pytest.mark.parametrize(
    ("kind", "nodes", "x", "expected"),
    [
        ("float", "y = test.Scale<factor=2.0>(x)", X, X * 2),
        ("float", "y = test.Scale<factor=2.0>(x, one)", X, X * 2 + 1),
        ("float", "y = test.Scale<factor=2.0>(x)", X[:0], X[:0]),
        ("int64", "y = test.Scale<factor=3.0>(x)", np.int64(X), np.int64(X * 3)),
        ("float", "t = Transpose(x) s = test.Scale<factor=2.0>(t) y = Relu(s)", X, np.maximum(X.T * 2, 0)),
        ("uint8", "n = Add(x, x) y = test.Last(x, x, n)", np.uint8([[1, 2]]), np.uint8([[2, 4]])),
        ("float", "y = test.Leaky(x)", X, np.maximum(X, X / 2)),
    ],
)
def test_results(ort, load, kind, nodes, x, expected):
    session = load(f"({kind}[M,N] x) => ({kind}[P,Q] y) {{ {nodes} }}", one=np.float32([1]))
    for _ in range(2):
        assert_same(ort.array(*ort.run(session, {"x": x}, ["y"])), expected)


def test_shapes_that_only_the_kernel_knows(ort, load):
    session = load("(int64 x) => (string[N] y) { s = test.Stars(x) y = Concat<axis=0>(s, s) }")
    for count in (2, 3):
        (y,) = ort.run(session, {"x": np.array(count)}, ["y"])
        assert ort.array(y).tolist() == ["*", "**", "***"][:count] * 2
    with refused(INVALID_ARGUMENT, "Stars.*too few stars"):
        ort.run(session, {"x": np.array(-1)}, ["y"])


@pytest.mark.parametrize(
    ("kind", "node", "code", "match"),
    [
        ("float", "test.Scale(x)", FAIL, "no attribute 'factor'"),
        ("double", "test.Scale<factor=2.0>(x)", INVALID_GRAPH, "does not take inputs of the types double"),
        ("float", "test.Leaky(x, x)", INVALID_GRAPH, "2 inputs, but the operator has at most 1"),
        ("float", "test.Last()", INVALID_GRAPH, "0 inputs, but the operator needs 1"),
        ("float", "test.Absent(x)", NOT_IMPLEMENTED, "test::Absent"),
    ],
)
def test_bad_nodes(load, kind, node, code, match):
    with refused(code, match):
        load(f"({kind}[2] x) => ({kind}[2] y) {{ y = {node} }}")


def test_a_forgotten_output(ort, load):
    with refused(FAIL, "did not produce output 0"):
        ort.run(load("(float[5,3] x) => (float[5,3] y) { y = test.Idle(x) }"), {"x": X}, ["y"])


def test_each_node_has_one_kernel_for_the_life_of_the_session(ort, load, library):
    live = c.c_int.in_dll(c.CDLL(library), "live_kernels")
    before = live.value
    session = load("(float[M,3] x) => (float[M,3] y) { a = test.Leaky(x) b = test.Leaky(x) y = Add(a, b) }")
    assert live.value == before + 2
    for rows in (1, 2):
        ort.run(session, {"x": X[:rows]}, ["y"])
    assert live.value == before + 2
    ort.ReleaseSession(session)
    assert live.value == before


def test_bad_libraries(ort, tmp_path):
    options = ort.CreateSessionOptions(Handle)
    with refused(FAIL, "cannot load the library.*absent.so"):
        ort.RegisterCustomOpsLibrary_V2(options, tmp_path / "absent.so")
    with refused(FAIL, "has no function RegisterCustomOps"):
        ort.RegisterCustomOpsLibrary_V2(options, c_library())


def test_from_python_in_a_branch(library):
    options = lissom.SessionOptions()
    options.register_custom_ops_library(library)
    branching = model("""<ir_version: 10, opset_import: ["": 21, "test": 1]>
        test (float[5,3] x, bool c) => (float[5,3] y) {
            y = If(c) <then_branch = a () => (float[5,3] t) { t = test.Scale<factor=2.0>(x) },
                       else_branch = b () => (float[5,3] e) { e = Neg(x) }> }""")
    session = lissom.InferenceSession(branching.SerializeToString(), options)
    assert_same(session.run(None, {"x": X, "c": np.array(True)}), [X * 2])
    assert_same(session.run(None, {"x": X, "c": np.array(False)}), [-X])
