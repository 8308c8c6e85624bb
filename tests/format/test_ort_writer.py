"""The .ort files that Lissom writes, as ONNX Runtime reads them."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as native
from onnxruntime.tools.ort_format_model.ort_flatbuffers_py.fbs.InferenceSession import (
    InferenceSession as File,
)

import lissom
from lissom import operators
from support import assert_same, model, ramp, random, reference

X = ramp(2, 3) - 2
LEVELS = lissom.GraphOptimizationLevel


def saved(source, folder, level=LEVELS.ORT_ENABLE_ALL):
    path = folder / "model.ort"
    options = lissom.SessionOptions(optimized_model_filepath=str(path), graph_optimization_level=level)
    lissom.InferenceSession(source.SerializeToString(), options)
    return path


def root_of(path):
    return File.GetRootAs(path.read_bytes())


def assert_saved_alike(source, folder, *feeds, **tolerances):
    """Both runtimes give from the file what ONNX Runtime gives from the ONNX."""
    original = onnxruntime.InferenceSession(source.SerializeToString())
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):
        path = saved(source, folder, level)
        for session in (onnxruntime.InferenceSession(path), lissom.InferenceSession(path)):
            for each in feeds:
                assert_same(session.run(None, each), original.run(None, each), **tolerances)


NESTED = """(float[N,3] x, bool c) => (float[N,3] y, float[?,N,3] steps) {
    n = Neg(x)  count = Constant<value_int = 3>()
    y, steps = Loop(count, , x) <body = step (int64 i, bool go, float[N,3] a) => (bool on, b, float[N,3] s) {
        on = Identity(go)  s = Identity(a)
        b = If(c) <then_branch = t () => (u) { v = Mul(a, n)  u = Add(v, w) },
                   else_branch = e () => (u) { u = Identity(n) }> }> }"""


def test_nested_subgraphs(tmp_path):
    feeds = [{"x": X, "c": np.array(choice)} for choice in (False, True)]
    assert_saved_alike(model(NESTED, 21, w=ramp(3)), tmp_path, *feeds)


GRAPHS = {
    "outputs that are inputs, constants or each other": """
        (float[N,3] x) => (float[N,3] x, float[N,3] a, float[N,3] b, float[3] k, float[N,3] c) {
        a = Relu(x)  b = Identity(a)  k = Neg(w)  c = Identity(x) }""",
    "omitted inputs and outputs": """(float[N,3] x) => (float[N,3] y, float[N,1] r) {
        top = Constant<value_float = 1.0>()  c = Clip(x, , top)  y, , r = LayerNormalization(c, w) }""",
    "types behind an unknown rank": """(float[] x) => (float[] y) {
        i = Cast<to = 6>(x)  s = Shape(i)  f = ConstantOfShape<value = double[1] {2}>(s)  l = CastLike(f, i)
        p = Add(i, l)  r = Cast<to = 1>(p)  h = Constant<value_float = 0.5>()
        q = QuantizeLinear(r, h)  y = DequantizeLinear(q, h) }""",
    "a decided branch": """(float[N,3] x) => (float[N,3] y) { c = Constant<value = bool {1}>()
        r = If(c) <then_branch = t () => (u) { u = Add(x, w) }, else_branch = e () => (u) { u = Neg(w) }>
        y = Relu(r) }""",
    "sequences": """(float[N,3] x) => (seq(float[]) mapped, float[] y) {
        parts = SplitToSequence(x)  at = Constant<value_int = 1>()  last = SequenceAt(parts, at)
        mapped = SequenceMap(parts, last) <body = m (float[] a, float[] b) => (float[] c) {
            d = Mul(a, b)  c = Add(d, w) }>
        y = ConcatFromSequence<axis = 0>(mapped) }""",
    "maps": """(float[N,3] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b", "c"]>(x) }""",
    "a loop without a condition": """(float[N,3] x) => (float[2,N,3] y) { n = Constant<value_int = 2>()
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[N,3] s) {
            on = Identity(go)  s = Add(x, w) }> }""",
    "an omitted zero point": """(float[N,3] x) => (uint8[N,3] y) { s = Constant<value_float = 0.25>()
        q = QuantizeLinear(x, s)  y = com.microsoft.QLinearLeakyRelu(q, s, "", s, "") }""",
    "float16 that is not computed with": """(float[N,3] x) => (float16[N,3] y, int64 n, int8[N,3] q) {
        h = Cast<to = 10>(x)  y = EyeLike(h)  n = Size(h)  s = Constant<value = float16 {15360}>()
        z = Constant<value = int8 {1}>()  q = com.microsoft.QuantizeLinear(h, s, z) }""",
    "strings": """(float[N,3] x) => (string[N] y) <string[3] words = {"", "twö", "three"}> {
        i = ArgMax<axis = 1, keepdims = 0>(x)  t = Gather(words, i)  y = StringConcat(t, t) }""",
    "operators that are functions": """(float[N,3] x) => (float[N,3] y) {
        a = HardSwish(x)  b = Mish(a)  y = GroupNormalization<num_groups = 1>(b, w, w) }""",
    "ONNX Runtime's operators": """(float[N,3] x) => (float[N,N] y) {
        a = com.microsoft.BiasGelu(x, w)  y = com.microsoft.FusedMatMul<transB = 1>(a, x) }""",
    "a local function, called twice": """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        test (float[N,3] x) => (float[N,3] y) { t = local.F<k = 0.5>(x)  y = local.F<k = 2.0>(t) }
        <domain: "local", opset_import: ["": 21]> F <k> (a) => (b) {
            [leaky] b = LeakyRelu<alpha: float = @k>(a) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name, tmp_path):
    assert_saved_alike(model(GRAPHS[name], 21, w=ramp(3) + 1), tmp_path, {"x": X})


@pytest.mark.parametrize("name", ["a loop without a condition", "an omitted zero point"])
def test_saved_onnx_keeps_its_omitted_inputs_too(name, tmp_path):
    source, path = model(GRAPHS[name], 21, w=ramp(3)), tmp_path / "model.onnx"
    session = lissom.InferenceSession(
        source.SerializeToString(), lissom.SessionOptions(optimized_model_filepath=str(path))
    )
    assert_same(onnxruntime.InferenceSession(path).run(None, {"x": X}), session.run(None, {"x": X}))


@pytest.mark.parametrize(
    ("kind", "node"),
    [("float", "DictVectorizer<int64_vocabulary = [2, 7]>"), ("int64", 'CastMap<cast_to = "TO_INT64">')],
)
def test_a_map_as_an_input(kind, node, tmp_path):
    text = f"(map(int64, float) x) => ({kind}[1,2] y) {{ t = ai.onnx.ml.{node}(x)  y = Neg(t) }}"
    assert_saved_alike(model(text, 21), tmp_path, {"x": {2: 1.5, 7: -3.0}})


def test_float16_rounds_only_where_onnx_runtime_rounds_it(tmp_path):
    text = """(float16[N,3] x) => (float16[3,N] y) {
        a = MatMul(x, w)  b = Mul(a, a)  c = Sqrt(b)  y = Transpose(c) }"""
    source = model(text, 21, w=np.float16(ramp(3, 3) * 100))
    assert_saved_alike(source, tmp_path, {"x": np.float16(X)})


@pytest.mark.parametrize(
    "dtype",
    [
        *(np.float16, np.float32, np.float64, np.bool_, np.int8, np.int16, np.int32, np.int64),
        *(np.uint8, np.uint16, np.uint32, np.uint64, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint4),
        *(ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz),
        *(ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e8m0fnu),
    ],
)
@pytest.mark.parametrize("size", [0, 3, 70001])
def test_element_type(dtype, size, tmp_path):
    weights = random(
        size, dtype=dtype, **({"low": 1, "high": 9} if dtype == ml_dtypes.float8_e8m0fnu else {})
    )
    path = saved(
        model("() => (float[?] y) { y = Cast<to = 1>(w) }", 25, w=weights), tmp_path, LEVELS.ORT_DISABLE_ALL
    )
    for runtime in (onnxruntime, lissom):
        assert_same(runtime.InferenceSession(path).run(None, {}), [weights.astype(np.float32)])


def test_weights_of_four_bits(tmp_path):
    text = """(float[N,3] x, bool c) => (float[N,64] y) { d = DequantizeLinear(q, s)  m = MatMul(x, d)
        y = If(c) <then_branch = t () => (u) { e = DequantizeLinear(q, s)  u = MatMul(x, e) },
                   else_branch = f () => (u) { u = Neg(m) }> }"""
    source = model(text, 21, q=random(3, 64, dtype=ml_dtypes.int4), s=np.float32(0.5))
    for choice in (False, True):
        feeds = {"x": X, "c": np.array(choice)}
        for runtime in (onnxruntime, lissom):
            assert_same(
                runtime.InferenceSession(saved(source, tmp_path)).run(None, feeds), reference(source, feeds)
            )


def test_the_signature_and_the_metadata_are_kept(tmp_path):
    source = model(
        """<ir_version: 10, opset_import: ["": 18], producer_name: "maker", domain: "here", model_version: 7,
            doc_string: "about", metadata_props: ["rate": "16000", "empty": ""]>
        test (float[N,3] x, float[?] unused, float[3] w) => (float[N,3] y) { y = Mul(x, w) }""",
        w=ramp(3),
    )

    def signature(session):
        about = session.get_modelmeta()
        values = (session.get_inputs(), session.get_overridable_initializers(), session.get_outputs())
        return [
            [[(value.name, value.type, value.shape) for value in each] for each in values],
            (about.producer_name, about.domain, about.version, about.description, about.custom_metadata_map),
        ]

    original = onnxruntime.InferenceSession(source.SerializeToString())
    assert signature(onnxruntime.InferenceSession(saved(source, tmp_path))) == signature(original)
    feeds = {"x": X, "unused": ramp(1)}
    assert_saved_alike(source, tmp_path, feeds, feeds | {"w": ramp(3) + 5})


def described(graph):
    """What a minimal build takes on trust, where a full one would work it out again."""
    nodes = {node.Index(): node for node in map(graph.Nodes, range(graph.NodesLength()))}
    result = {}
    for links in map(graph.NodeEdges, range(graph.NodeEdgesLength())):
        node = nodes[links.NodeIndex()]
        attributes = {each.Name(): each for each in map(node.Attributes, range(node.AttributesLength()))}
        inputs = [node.Inputs(i) for i in range(node.InputsLength())]
        inputs += [node.ImplicitInputs(i) for i in range(node.ImplicitInputsLength())]
        sources = map(links.InputEdges, range(links.InputEdgesLength()))
        readers = map(links.OutputEdges, range(links.OutputEdgesLength()))
        result[node.Outputs(0)] = (
            (node.OpType(), node.SinceVersion(), list(node.InputArgCountsAsNumpy()), sorted(inputs)),
            sorted(
                (nodes[end.NodeIndex()].Outputs(end.SrcArgIndex()), inputs[end.DstArgIndex()])
                for end in sources
            ),
            sorted((nodes[end.NodeIndex()].Outputs(0), end.SrcArgIndex()) for end in readers),
            {
                name: described(each.G()) if each.G() else (each.I(), each.F())
                for name, each in attributes.items()
            },
        )
    return result


def test_the_graph_is_spelt_out_as_by_onnx_runtime(tmp_path):
    source = model(
        """(float[N,3] x, bool c) => (float[N,6] y) { a = LeakyRelu(x)  b = Gemm(a, w)
        r = If(c) <then_branch = t () => (float[N,3] u) { v = Gemm(b, w)  u = Add(v, a) },
                   else_branch = e () => (float[N,3] z) { z = Softmax(x) }>
        y = Concat<axis = 1>(r, b) }""",
        21,
        w=ramp(3, 3),
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "theirs.ort")
    onnxruntime.InferenceSession(source.SerializeToString(), options)
    ours, theirs = root_of(saved(source, tmp_path)), root_of(tmp_path / "theirs.ort")
    assert ours.OrtVersion() == theirs.OrtVersion()
    assert described(ours.Model().Graph()) == described(theirs.Model().Graph())


def test_each_kernel_finds_its_type_constraints_in_our_schemas():
    """The file tells a kernel which parameters its constraints stand for, and it goes by the first one."""

    def first_places(inputs, outputs, constraint_of):
        places = {}
        for place, parameter in [*enumerate(inputs), *enumerate(outputs, 1000)]:
            places.setdefault(constraint_of(parameter), place)
            places.setdefault(parameter.name, place)
        return places

    schemas = {
        (each.domain, each.name, each.since_version): each for each in native.get_all_operator_schema()
    }
    checked = 0
    for kernel in native.get_all_opkernel_def():
        version = kernel.version_range[0]
        theirs = schemas.get((kernel.domain, kernel.op_name, version))
        ours = operators.schema(kernel.op_name, version, kernel.domain)
        if kernel.provider != "CPUExecutionProvider" or not theirs or not ours or ours.since != version:
            continue
        wanted = first_places(theirs.inputs, theirs.outputs, lambda parameter: parameter.typeStr)
        given = first_places(ours.inputs, ours.outputs, lambda parameter: parameter.constraint.name)
        for name in kernel.type_constraints:
            assert given.get(name) == wanted.get(name), (kernel.op_name, version, name)
            checked += 1
    assert checked > 1000


def test_an_optional_is_refused_and_leaves_no_file(tmp_path):
    source = model("(float[3] x) => (optional(float[3]) y) { y = Optional(x) }", 21)
    with pytest.raises(lissom.errors.InvalidArgument, match="cannot hold 'y', which is an optional"):
        saved(source, tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_node_that_onnx_runtime_could_only_inline_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="because of the model's Softsign"):
        path = saved(model("(double[2,3] x) => (double[2,3] y) { y = Softsign(x) }", 21), tmp_path)
    x = np.float64(X)
    assert_same(lissom.InferenceSession(path).run(None, {"x": x}), [x / (1 + abs(x))])
