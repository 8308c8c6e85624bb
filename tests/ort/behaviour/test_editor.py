"""The model editor, which only the C ABI has."""

import ctypes as c

import numpy as np
import onnx
import pytest

from ort.abi import FAIL, INVALID_GRAPH, Handle, Size, sizes
from ort.behaviour.editing import (
    attribute,
    graph_like,
    model_like,
    model_of,
    names_of,
    node,
    outputs_of,
    tensor_type,
    value_info,
)
from ort.behaviour.front_ends import in_c_with_oracle, model
from support import ramp

MODEL_LOADED = 8
X = np.float32([1, 2])
lissom_alone = pytest.mark.parametrize("ort", ["c"], indirect=True)


@pytest.fixture
def api(ort):
    return ort.api


def built(api, draft, options=None):
    session = api.CreateSessionFromModel(api.env, draft, options and options.handle, Handle)
    api.ReleaseModel(draft)
    return session


def affine():
    """`b` may be overridden, and `w` may not."""
    text = "(float[N] x, float[1] b) => (float[N] y) { t = Mul(x, w)  y = Add(t, b) }"
    return model(text, w=np.float32([2]), b=np.float32([1]))


def opened(api, original=None, options=None):
    content = c.create_string_buffer((original or affine()).SerializeToString())
    session = api.CreateModelEditorSessionFromArray(
        api.env, content, len(content) - 1, options and options.handle, Handle
    )
    c.memset(content, 0, len(content))
    return session


def apply(api, session, text, opsets=None, **initializers):
    additions = model_like(api, model(text, **initializers), opsets or {})
    try:
        api.ApplyModelToModelEditorSession(session, additions)
    finally:
        api.ReleaseModel(additions)
    return session


def finalized(api, session, options=None):
    api.FinalizeModelEditorSession(session, options and options.handle, None)
    return session


def signature(api, session):
    return [names_of(api, session, role) for role in ("Input", "OverridableInitializer", "Output")]


@in_c_with_oracle
def test_a_built_model_runs_as_its_file_does(ort, api):
    """Its nodes are out of order, omit an input, and have each kind of attribute."""
    proto = model(
        """(float[N,4] x) => (float[8,N] y, string[N,4] names) {
            y = Transpose<perm = [1, 0]>(clipped)
            clipped = Clip(smooth, "", top)
            top = Constant<value_floats = [30.0]>()
            smooth = Gelu<approximate = "tanh">(product)
            product = Gemm<alpha = 0.5, transB = 1>(x, w)
            whole = Cast<to = 7>(x)
            names = ai.onnx.ml.LabelEncoder<keys_int64s = [1, 2], values_strings = ["one", "two"]>(whole)
        }""",
        w=ramp(8, 4),
    )
    del proto.opset_import[:]
    proto.opset_import.extend(map(onnx.helper.make_opsetid, ["", "ai.onnx.ml"], [21, 4]))
    session = built(api, model_like(api, proto))
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    results = outputs_of(api, session, x=x)
    assert results == outputs_of(api, api.session(proto), x=x)
    assert results["names"][0][:3] == ["_Unused", "one", "two"]
    declared = api.CastTypeInfoToTensorInfo(api.SessionGetInputTypeInfo(session, 0, Handle), Handle)
    symbols = (c.c_char_p * 2)()
    api.GetSymbolicDimensions(declared, symbols, 2)
    assert (api.shape(declared), list(symbols)) == ([-1, 4], [b"N", b""])


@in_c_with_oracle
def test_a_model_serves_several_sessions_which_outlive_it(ort, api):
    w = np.arange(128 * 128, dtype=np.float32).reshape(128, 128) % 7
    graph = graph_like(api, model("(float[128] x) => (float[128] y) { y = MatMul(x, w) }").graph)
    borrowed = w.copy()
    api.AddInitializerToGraph(graph, "w", api.view(borrowed), False)
    draft = model_of(api, graph, {"ai.onnx": 21})
    sessions = [api.CreateSessionFromModel(api.env, draft, None, Handle), built(api, draft)]
    borrowed[:] = 0
    for session in sessions:
        assert outputs_of(api, session, x=np.ones(128, np.float32)) == {"y": w.sum(0).tolist()}


@in_c_with_oracle
@pytest.mark.parametrize("in_place", [False, True])
def test_external_data_is_read_in_place_and_freed_by_its_last_user(ort, api, in_place):
    freed = []
    free = c.CFUNCTYPE(None, Handle, Handle)(lambda _, data: freed.append(data))
    describe = c.CFUNCTYPE(Handle, Handle)(lambda _: api.cpu)
    deleter = (Handle * 8)(22, None, c.cast(free, Handle), c.cast(describe, Handle))
    table = np.arange(64, dtype=np.float32)
    tensor = api.CreateTensorWithDataAndDeleterAsOrtValue(
        deleter, table.ctypes.data, table.nbytes, sizes(64), 1, 1, Handle
    )
    graph = graph_like(api, model("(int64[1] i) => (float[1] y) { y = Gather(table, i) }").graph)
    api.AddInitializerToGraph(graph, "table", tensor, in_place)
    session = built(api, model_of(api, graph, {"": 21}))
    assert len(freed) == (not in_place)
    table[5] = -1
    assert outputs_of(api, session, i=[5]) == {"y": [-1 if in_place else 5]}
    api.ReleaseSession(session)
    assert freed == [table.ctypes.data]


@lissom_alone
def test_initializers_of_strings_and_of_4_bits(ort, api):
    """The oracle takes no strings."""
    text = (
        "(int64[1] i, float s) => (string[1] y, float[4] z) { y = Gather(w, i)  z = DequantizeLinear(q, s) }"
    )
    graph = graph_like(api, model(text).graph)
    packed = np.uint8([0x21, 0x43])
    api.AddInitializerToGraph(graph, "w", api.tensor(np.array(["a", "b"], object)), False)
    api.AddInitializerToGraph(graph, "q", api.view(packed, onnx.TensorProto.UINT4, [4]), False)
    session = built(api, model_of(api, graph, {"": 21}))
    assert outputs_of(api, session, i=[1], s=np.float32(2)) == {"y": ["b"], "z": [2, 4, 6, 8]}


@in_c_with_oracle
def test_a_built_model_is_saved(ort, api, tmp_path):
    proto = model("(float[N] x) => (float[N] y) { y = Mul(x, w) }", w=np.float32([3]))
    built(api, model_like(api, proto), ort.options(optimized_model_filepath=str(tmp_path / "m.onnx")))
    assert outputs_of(api, api.session(onnx.load(tmp_path / "m.onnx")), x=X) == {"y": [3, 6]}


@in_c_with_oracle
def test_types_nest(ort, api):
    scores = api.CreateMapTypeInfo(7, tensor_type(api, 11), Handle)
    outer = api.CreateOptionalTypeInfo(api.CreateSequenceTypeInfo(scores, Handle), Handle)
    api.ReleaseTypeInfo(scores)
    items = api.GetOptionalContainedTypeInfo(api.CastTypeInfoToOptionalTypeInfo(outer, Handle), Handle)
    item = api.GetSequenceElementType(api.CastTypeInfoToSequenceTypeInfo(items, Handle), Handle)
    entries = api.CastTypeInfoToMapTypeInfo(item, Handle)
    value = api.CastTypeInfoToTensorInfo(api.GetMapValueType(entries, Handle), Handle)
    assert (api.GetMapKeyType(entries, c.c_int), api.GetTensorElementType(value, c.c_int)) == (7, 11)


@lissom_alone
def test_an_input_may_be_a_sequence(ort, api):
    graph = graph_like(api, model("() => (int64 n) { n = SequenceLength(items) }").graph)
    items = api.CreateValueInfo("items", api.CreateSequenceTypeInfo(tensor_type(api), Handle), Handle)
    api.SetGraphInputs(graph, [items], 1)
    sequence = api.CreateValue([api.tensor(X)] * 3, 3, 2, Handle)
    (count,) = api.run(built(api, model_of(api, graph, {"": 21})), {"items": sequence}, ["n"])
    assert api.array(count) == 3


@in_c_with_oracle
def test_drafts_describe_themselves(ort, api):
    value = value_info(api, "x", 7, [2, "N"])
    declared = api.CastTypeInfoToTensorInfo(api.GetValueInfoTypeInfo(value, Handle), Handle)
    assert (api.GetValueInfoName(value, c.c_char_p), api.shape(declared)) == (b"x", [2, -1])
    clip = node(api, "Clip", ["x", "", "top"], ["y"], "my.ops", "limit", spare=1)
    texts = [getattr(api, f"Node_Get{each}")(clip, c.c_char_p) for each in ("OperatorType", "Domain", "Name")]
    counts = [getattr(api, f"Node_GetNum{each}")(clip, Size) for each in ("Inputs", "Outputs", "Attributes")]
    assert (texts, counts) == ([b"Clip", b"my.ops", b"limit"], [3, 1, 1])
    graph = graph_like(api, affine().graph)
    parts = "Inputs", "Outputs", "Initializers", "Nodes"
    assert [getattr(api, f"Graph_GetNum{each}")(graph, Size) for each in parts] == [2, 1, 2, 2]
    api.ReleaseValueInfo(value)
    api.ReleaseNode(clip)
    api.ReleaseGraph(graph)


@lissom_alone
def test_each_draft_has_one_owner(ort, api):
    """The oracle lets two graphs own one value."""
    graph, other = api.CreateGraph(Handle), api.CreateGraph(Handle)
    x, y = value_info(api, "x"), value_info(api, "y")
    given = (Handle * 2)(x, x)
    with ort.refuses(r"inputs\[1\] repeats"):
        api.SetGraphInputs(graph, given, 2)
    api.SetGraphInputs(graph, given, 1)
    assert list(given) == [None, x]
    given = (Handle * 2)(y, x)
    with ort.refuses("'x' already belongs to a graph"):
        api.SetGraphOutputs(other, given, 2)
    api.SetGraphOutputs(graph, given, 1)

    attributes = (Handle * 1)(attribute(api, "alpha", 2.0))
    elu = api.CreateNode("Elu", "", "", ["x"], 1, ["y"], 1, attributes, 1, Handle)
    assert list(attributes) == [None]
    api.AddNodeToGraph(graph, elu)
    with ort.refuses("'y' already belongs to a graph"):
        api.AddNodeToGraph(other, elu)

    tensor = api.tensor(X)
    api.AddInitializerToGraph(graph, "w", tensor, False)
    with ort.refuses("already has an initializer 'w'"):
        api.AddInitializerToGraph(graph, "w", api.tensor(X), False)
    with ort.refuses("already the initializer 'w'"):
        api.AddInitializerToGraph(graph, "v", tensor, False)

    draft = model_of(api, graph, {"": 21})
    with ort.refuses("already has a graph"):
        api.AddGraphToModel(draft, other)
    with ort.refuses("already belongs to a model"):
        model_of(api, graph, {})
    api.ReleaseValueInfo(x)
    api.ReleaseNode(elu)
    api.ReleaseGraph(graph)
    assert outputs_of(api, built(api, draft), x=X) == {"y": [1, 2]}


@in_c_with_oracle
@pytest.mark.parametrize(
    "nodes, opsets, code, message",
    [
        ("y = Neg(x)", {}, 2, "must import an opset of ONNX's default domain"),
        ("y = Neg(x)", {"": 99}, FAIL, "imports opset 99"),
        ("y = Neg(q)", {"": 21}, INVALID_GRAPH, "nothing defines the input 'q'"),
        ("y = Neg(t)  t = Neg(y)", {"": 21}, INVALID_GRAPH, "cycle"),
        ("y = Neg(x, x)", {"": 21}, INVALID_GRAPH, "Neg"),
    ],
)
def test_a_bad_model_is_refused(ort, api, nodes, opsets, code, message):
    draft = model_like(api, model(f"(float[2] x) => (float[2] y) {{ {nodes} }}"), opsets)
    with ort.refuses(message, code):
        built(api, draft)


@lissom_alone
def test_a_model_needs_a_graph(ort, api):
    """The oracle crashes."""
    with ort.refuses("no graph"):
        built(api, api.CreateModel([""], (c.c_int * 1)(21), 1, Handle))


@in_c_with_oracle
def test_nodes_are_added_before_and_after_a_file(ort, api, tmp_path):
    onnx.save(affine(), tmp_path / "m.onnx")
    session = api.CreateModelEditorSession(api.env, tmp_path / "m.onnx", None, Handle)
    assert signature(api, session) == [["x"], ["b"], ["y"]]
    apply(api, session, "() => (float[N] z, float[N] t) { z = Sub(y, k) }", k=np.float32([10]))
    assert signature(api, session) == [["x"], ["b"], ["z", "t"]]
    apply(api, session, "(int64[N] whole) => () { x = Cast<to = 1>(whole) }", {"": 21})
    assert signature(api, session) == [["whole"], [], ["z", "t"]]
    with ort.refuses("until it is finalized", FAIL):
        outputs_of(api, session, whole=[1, 2])
    assert outputs_of(api, finalized(api, session), whole=[1, 2]) == {"z": [-7, -5], "t": [2, 4]}
    with ort.refuses("only until it is finalized", MODEL_LOADED):
        apply(api, session, "() => (float[N] y) {}")
    assert outputs_of(api, finalized(api, session), whole=[3])["t"] == [6]


@in_c_with_oracle
@pytest.mark.parametrize(
    "text, initializers, feeds, expected",
    [
        ("() => () {}", {"x": np.float32([5])}, {}, [11]),
        ("() => () {}", {"w": np.float32([5])}, {"x": X}, [3, 5]),
        ("(float[N] x, float[1] w) => () {}", {}, {"x": X, "w": np.float32([7])}, [8, 15]),
        ("(float[1] x) => () {}", {}, {"x": X}, [3, 5]),
    ],
    ids=["an input gets a default", "an initializer stays", "a weight becomes an input", "a type stays"],
)
def test_additions_that_repeat_a_name(ort, api, text, initializers, feeds, expected):
    session = finalized(api, apply(api, opened(api), text, **initializers))
    assert outputs_of(api, session, **feeds) == {"y": expected}


@in_c_with_oracle
def test_subgraphs_read_what_replaces_an_input(ort, api):
    original = model("""(float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = LeakyRelu<alpha = 0.5>(x) },
                   else_branch = b () => (float[2] q) { q = Neg(x) }> }""")
    session = apply(api, opened(api, original), "(float[2] raw, bool c) => () { x = Neg(raw) }")
    assert outputs_of(api, finalized(api, session), raw=X, c=True) == {"y": [-0.5, -1]}


@in_c_with_oracle
def test_opsets(ort, api):
    session = opened(api)
    assert [api.SessionGetOpsetForDomain(session, name, c.c_int) for name in ("", "com.microsoft")] == [21, 1]
    with ort.refuses("does not use the domain 'my.ops'", FAIL):
        api.SessionGetOpsetForDomain(session, "my.ops", c.c_int)
    apply(api, session, "() => () {}", {"my.ops": 3})
    assert api.SessionGetOpsetForDomain(session, "my.ops", c.c_int) == 3
    assert api.SessionGetOpsetForDomain(api.session(affine()), "", c.c_int) == 21
    with ort.refuses("opset 21 of '', which cannot change to 20"):
        apply(api, session, "() => () {}", {"": 20})


@in_c_with_oracle
def test_bad_additions_are_refused(ort, api):
    with ort.refuses("'x' is defined twice", INVALID_GRAPH):
        apply(api, opened(api), "() => () { x = Neg(w) }")
    with ort.refuses("Neg", INVALID_GRAPH):
        finalized(api, apply(api, opened(api), "() => (float[N] z) { z = Neg(y, y) }"))


@lissom_alone
def test_a_session_that_failed_to_finalize_never_runs(ort, api):
    session = apply(api, opened(api), "() => (float[N] z) { z = Neg(y, y) }")
    with ort.refuses("Neg", INVALID_GRAPH):
        finalized(api, session)
    with ort.refuses("an earlier attempt", FAIL):
        finalized(api, session)
    with ort.refuses("until it is finalized", FAIL):
        outputs_of(api, session, x=X)


@in_c_with_oracle
def test_an_edited_model_follows_the_options_that_opened_it(ort, api, tmp_path):
    first, last = (ort.options(optimized_model_filepath=str(tmp_path / name)) for name in ("first", "last"))
    session = apply(api, opened(api, options=first), "() => (float[N] z) { z = Neg(y) }")
    finalized(api, session, last)
    assert [path.name for path in tmp_path.iterdir()] == ["first"]
    assert outputs_of(api, api.session(onnx.load(tmp_path / "first")), x=X) == {"z": [-3, -5]}
