"""The operators of custom_operators.c, through the C ABI and from Python."""

import ctypes as c
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import lissom
from lissom.dropin.files import c_library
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


def test_a_kernel_is_offered_a_supplied_output_unless_that_is_an_input(ort, load):
    session = load("(float[5,3] x) => (float[5,3] y, float[5,3] z) { y = test.Given(x)  z = Add(y, x) }")
    x, y = X.copy(), np.zeros_like(X)
    for supplied, expected in [(None, X), (ort.view(y), X + 1), (ort.view(x), X)]:
        outputs = ort.run(session, {"x": ort.view(x)}, ["y", "z"], [supplied, None])
        assert_same([ort.array(each) for each in outputs], [expected, expected + X])
    assert_same(y, X + 1)


@pytest.mark.parametrize("engine", [lissom, onnxruntime])
@pytest.mark.parametrize("operator, expected", [("Given", X), ("Scale<factor=2.0>", X * 2)])
def test_an_operator_serves_opsets_after_its_last(library, engine, operator, expected):
    header = '<ir_version: 10, opset_import: ["": 21, "test": 3]>'
    later = model(f"{header} test (float[5,3] x) => (float[5,3] y) {{ y = test.{operator}(x) }}")
    options = engine.SessionOptions()
    options.register_custom_ops_library(str(library))
    assert_same(engine.InferenceSession(later.SerializeToString(), options).run(None, {"x": X}), [expected])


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


def open_with(engine, library, source, saved=""):
    options = engine.SessionOptions()
    options.register_custom_ops_library(str(library))
    options.optimized_model_filepath, options.log_severity_level = str(saved), 4
    if source.startswith("("):
        header = '<ir_version: 10, opset_import: ["": 21, "test": 1]> test (float[M,3] x, int16[1] n) => '
        source = model(header + source).SerializeToString()
    return engine.InferenceSession(source, options)


@pytest.fixture(scope="module")
def library_for_ort(library, tmp_path_factory):
    """A library knows one runtime."""
    return shutil.copy(library, tmp_path_factory.mktemp("ort"))


def marks(*dtypes):
    return [np.ones(2 * np.dtype(dtype).itemsize, np.uint8).view(dtype) for dtype in dtypes]


FEEDS = {"x": X, "n": np.int16([1])}
BRANCHES = ", ".join(f"{k}_branch = {k} () => (int64[2] t) {{ t = test.Marks(x) }}" for k in ("then", "else"))


@pytest.mark.parametrize(
    ("graph", "dtypes"),
    [
        ("(int64[2] y, uint8[2] z, float[2] w) { y, z, w = test.Marks(x) }", ["int64", "uint8", "float32"]),
        ("(int64[2] y) <int64[2] t> { t = test.Marks(x)  y = Abs(t) }", ["int64"]),
        ("(double[2] y) { y = test.Marks(x) }", ["float64"]),
        (
            f"(int64[2] y) {{ c = Cast<to=9>(n)  y = If(c) <{BRANCHES}> }}",
            ["int64"],
        ),
        ("(int16[2] y, int16[2] z) { y, z = test.LikeMarks(x, n) }", ["int16", "int16"]),
        ("(int64[2] y) { y = test.MarksFromMixed(x, n) }", ["int64"]),
        ("(int64[2] y) { t = test.MarksOf<to=7>(x)  y = Abs(t) }", ["int64"]),
    ],
)
def test_open_output_types_are_onnx_runtimes(library, library_for_ort, tmp_path, graph, dtypes):
    saved, converted = tmp_path / "saved.onnx", tmp_path / "converted.ort"
    assert_same(open_with(onnxruntime, library_for_ort, graph, converted).run(None, FEEDS), marks(*dtypes))
    assert_same(open_with(lissom, library, graph, saved).run(None, FEEDS), marks(*dtypes))
    written = tmp_path / "written.ort"
    open_with(lissom, library, graph, written)
    assert_same(open_with(onnxruntime, library_for_ort, str(written)).run(None, FEEDS), marks(*dtypes))
    for path in (saved, converted, written):
        assert_same(open_with(lissom, library, str(path)).run(None, FEEDS), marks(*dtypes))


@pytest.mark.parametrize(
    ("graph", "match"),
    [
        ("(int64[2] y) { t = test.Marks(x)  y = Cast<to=7>(t) }", "type of its output 0 open"),
        ("(int64[2] y) { t = test.MarksFromMixed(x, n)  y = Cast<to=7>(t) }", "type of its output 0 open"),
        ("(int64[M,3] y) { y = test.Last(x) }", "float.*, but the model declares int64"),
        ("(int64[M,3] y) { y = test.Leaky(x) }", "float.*, but the model declares int64"),
        ("(float[2] y) { y = test.MarksOf<to=7>(x) }", "int64, but the model declares float"),
        ("(int16[1] y) { y = test.Last(x, n) }", "does not take inputs of the types"),
    ],
)
def test_unknown_and_contradictory_types_are_refused(library, library_for_ort, graph, match):
    with pytest.raises(Exception, match=r"(?i)type"):
        open_with(onnxruntime, library_for_ort, graph)
    with pytest.raises(lissom.Error, match=match):
        open_with(lissom, library, graph)


def test_a_kernel_is_told_the_declared_shapes(library, library_for_ort):
    for engine, path in ((onnxruntime, library_for_ort), (lissom, library)):
        session = open_with(engine, path, "(int64[K,2] y) { y = test.Marks(x) }")
        assert (c.c_char * 256).in_dll(c.CDLL(path), "seen_shapes").value == b"M=-1 =3 K=-1 =2 "
        del session


def test_an_operators_own_inference_describes_outputs_and_proves_nothing(library, library_for_ort):
    graph = "(float[] y) { a = test.FloatMarks(x)  b = test.FloatMarks(a)  y = Transpose(b) }"
    sessions = [open_with(*host, graph) for host in ((onnxruntime, library_for_ort), (lissom, library))]
    assert [session.get_outputs()[0].shape for session in sessions] == [[5, 5]] * 2
    assert_same(sessions[1].run(None, FEEDS), marks("float32"))
    with pytest.raises(lissom.Error, match="no matrix"):
        open_with(lissom, library, "(float[] y) { m = Cast<to=1>(n)  y = test.FloatMarks(m) }")
