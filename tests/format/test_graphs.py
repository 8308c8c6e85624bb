"""Names, scopes and local functions."""

import numpy as np
import pytest
from onnx import helper

import lissom
from support import assert_model, assert_same, load, model, run

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]> test '
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]> '
X = {"x": [1.0, -2]}


def with_functions(body, *functions):
    return model(HEADER + "(float[2] x) => " + body + "".join(FUNCTION + text for text in functions))


def test_nodes_are_sorted_also_by_what_subgraphs_use():
    graph = model("""(float[2] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Neg(b)  b = Add(late, x) }, else_branch = e () => (x) {}>
        late = Mul(x, two)
        two = Constant<value = float {2}>()
    }""")
    assert_model(graph, X | {"c": True}, [[-3.0, 6]])
    assert_model(graph, X | {"c": False}, [[1.0, -2]])


def test_subgraphs_see_outer_values_unless_they_hide_them():
    graph = model(
        """(float[2] x, bool c) => (y) {
            hidden = Neg(x)
            y = If(c) <else_branch = e () => (w) {}, then_branch = t () => (a) {
                hidden = Mul(x, w)
                a = If(c) <then_branch = tt () => (b) { b = Sum(hidden, x, w) },
                           else_branch = te () => (x) {}>
            }>
        }""",
        w=[10.0, 100],
    )
    assert_model(graph, X | {"c": True}, [[21.0, -102]])
    assert_model(graph, X | {"c": False}, [[10.0, 100]])


def test_an_initializer_that_is_an_input_can_be_overridden_from_ir_version_4():
    graph = model("(float[2] w, float[2] x) => (y) { y = Add(x, w) }", w=[10.0, 20])
    override = {"x": np.float32([1, 2]), "w": np.float32([5, 5])}
    assert [value.name for value in load(graph).get_inputs()] == ["x"]
    assert_model(graph, X, [[11.0, 18]])
    assert_same(run(graph, override), [np.float32([6, 7])])
    graph.ir_version = 3
    assert_model(graph, X, [[11.0, 18]])
    with pytest.raises(lissom.Error, match="'w'"):
        run(graph, override)


@pytest.mark.parametrize(
    "definitions",
    [
        "<float[2] k = {1, 2}, float[2] k = {10, 20}> {",
        "<float[2] k = {1, 2}> { k = Constant<value = float[2] {10, 20}>()",
        "{ k = Constant<value = float[2] {1, 2}>()  k = Constant<value_floats = [10.0, 20.0]>()",
    ],
)
@pytest.mark.parametrize("listed", ["", ", float[2] k", ", k", ", float[2] k, float[2] k"])
def test_the_last_definition_of_a_constant_counts(definitions, listed):
    graph = model(f"(float[2] x{listed}) => (y) {definitions} y = Add(x, k) }}")
    assert_model(graph, X, [[11.0, 18]])
    if listed:
        assert_model(graph, X | {"k": [5.0, 5]}, [[6.0, 3]])
        with pytest.raises(lissom.Error, match="'k' has type int64"):
            run(graph, {"x": np.float32([1, 2]), "k": np.int64([5, 5])})


def test_a_branch_may_define_a_constant_twice():
    graph = model("""(float[2] x, bool c) => (y) <float k = {1}> {
        y = If(c) <then_branch = t () => (a) <float k = {2}, float k = {3}> { a = Mul(x, k) },
                   else_branch = e () => (b) { b = Mul(x, k) }> }""")
    assert_model(graph, X | {"c": True}, [[3.0, -6]])
    assert_model(graph, X | {"c": False}, [[1.0, -2]])


def test_constants_without_a_name_are_ignored():
    graph = model("(float[2] x) => (y) <float k = {1}> { j = Constant<value_int = 1>()  y = Neg(x) }")
    graph.graph.initializer[0].name = graph.graph.node[0].output[0] = ""
    assert_model(graph, X, [[-1.0, 2]])


def test_a_domain_that_is_not_imported_has_its_newest_opset():
    graph = model("""<ir_version: 10, opset_import: ["local": 1]> test (float[2] x) => (y) {
        t = Gelu(x)  y = ai.onnx.ml.LabelEncoder<keys_floats = [1.0], values_int64s = [4]>(t) }""")
    assert_model(graph, X, [[-1, -1]])


def test_a_function_sees_the_names_of_the_graph_but_not_of_other_functions():
    graph = with_functions(
        "(y) { y = local.F(x) }",
        "F (a) => (b) { x = Neg(a)  b = local.G(x) }",
        "G (a) => (b) { b = Sub(x, a) }",
    )
    assert_model(graph, X, [[2.0, -4]])


def test_functions_pass_on_attributes_and_fall_back_on_defaults():
    graph = with_functions(
        """(given, defaulted, absent) {
            given = local.Outer<slope = 0.5, shift = float {1}>(x)
            defaulted = local.Outer<shift = float {0}>(x)
            absent = local.Bare(x)
        }""",
        """Outer <slope, shift> (x) => (y) {
            t = local.Inner<a: float = @slope>(x)  s = Constant<value: tensor = @shift>()  y = Add(t, s) }""",
        "Inner <a: float = 2.0> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }",
        "Bare <a> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }",
    )
    assert_model(graph, X, [[2.0, 0], [1.0, -4], [1, -0.02]])


def test_functions_may_omit_repeat_and_hand_back_values():
    graph = with_functions(
        '(a, b, c, d, e) { a, b, c, d = local.F(x)  "", e = local.F(x, "", d) }',
        "F (x, low, high) => (y, y, x, k) { y = Clip(x, low, high)  k = Constant<value = float {0}>() }",
    )
    assert_model(graph, X, [X["x"], X["x"], X["x"], 0.0, [0.0, -2]])


def test_a_graph_passed_to_a_function_keeps_the_callers_names():
    graph = with_functions(
        "(y) { t = Neg(x)  y = local.Pick<branch = g () => (r) { r = Add(t, t) }>(x) }",
        """Pick <branch> (x) => (y) {
            t = Constant<value = bool {1}>()
            y = If(t) <then_branch: graph = @branch, else_branch = e () => (x) {}> }""",
    )
    assert_model(graph, X, [[-2.0, 4]])


def test_overloads_and_opsets_belong_to_each_function():
    graph = with_functions(
        "(a, b) { a = local.F(x)  b = local.F:old(x) }",
        "F (x) => (y) { y = Neg(x) }",
        "F (x) => (y) { y = Unsqueeze<axes = [0]>(x) }",
    )
    graph.functions[1].overload = "old"
    graph.functions[1].opset_import[0].version = 11
    assert_model(graph, X, [[-1.0, 2], [[1.0, -2]]])


def chain(depth, calls):
    """Functions of which each calls the next one several times."""
    lines = ["".join(f"v{j + 1} = local.F{i + 1}(v{j}) " for j in range(calls)) for i in range(depth)]
    functions = [f"F{i} (v0) => (v{calls}) {{ {line} }}" for i, line in enumerate(lines)]
    return with_functions("(y) { y = local.F0(x) }", *functions, f"F{depth} (x) => (y) {{ y = Neg(x) }}")


def twice_attributed():
    graph = with_functions("(y) { y = Elu<alpha = 1.0>(x) }")
    graph.graph.node[0].attribute.append(helper.make_attribute("alpha", 2.0))
    return graph


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (with_functions("(y) { y = Add(x, z) }"), "nothing defines the input 'z' of the Add node 'y'"),
        (with_functions("(z) { y = Neg(x) }"), "nothing defines the graph's output 'z'"),
        (with_functions("(y) { y = Neg(x)  y = Abs(x) }"), "'y' is defined twice"),
        (with_functions("(x) { x = Neg(x) }"), "'x' is defined twice"),
        (with_functions("(y) { y = Neg(y) }"), "cycle"),
        (with_functions("(y) { y = Neg(a)  a = Neg(b)  b = Add(x, y) }"), "cycle"),
        (with_functions("(y) { y = Elu<alpha: float = @a>(x) }"), "reference outside a function"),
        (twice_attributed(), "'alpha' twice"),
        (with_functions("(y) { y = local.F(x) }", "F (a) => (b) { b = Add(a, z) }"), "the input 'z'"),
        (with_functions("(y) { y = local.F(x) }", "F (a) => (b) { c = Neg(a) }"), "the output 'b'"),
        (with_functions("(y) { y = local.F(x, x) }", "F (a) => (a) {}"), "more inputs or outputs"),
        (with_functions("(y) { y = local.F(x) }", "F (a) => (b) { b = local.F(a) }"), "calls itself"),
        (with_functions("(x) {}", "F (a) => (a) {}", "F (a) => (a) {}"), "function 'F' is defined twice"),
        (chain(100, 1), "nest more than"),
        (chain(40, 2), "too large a graph"),
    ],
)
def test_invalid_graphs_are_refused(graph, message):
    with pytest.raises(lissom.errors.InvalidGraph, match=message):
        load(graph)
