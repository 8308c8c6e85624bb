"""Which nodes go to a provider, what crosses to it, and that the answers stay right."""

import json
import random as seeded
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lissom
from providers.example import CPU, EXAMPLE, checked, copies, options, parts, place, reasons
from support import assert_same, model, random, reference

X = {"x": random(2, 4)}
LAYER = model(
    "(float[N,4] x) => (float[N,3] y) { t = MatMul(x, w)  u = Add(t, b)  y = Relu(u) }",
    w=random(4, 3),
    b=random(3),
)
DETOUR = model(
    "(float[N,4] x) => (float[N,4] y) { a = Relu(x)  s = Sigmoid(a)  b = Mul(a, a)  y = Add(b, s) }"
)


def test_a_whole_model_is_one_part(mode):
    placement = checked(LAYER, X, mode=mode)
    assert parts(placement) == [["MatMul", "Add", "Relu"]] and not placement.cpu_nodes
    assert copies(placement) == (["x"], ["y"])
    part = placement.parts[0]
    assert (part.ep_name, part.compiled, part.bytes_in, part.bytes_out) == (
        EXAMPLE,
        mode == "compile",
        32,
        24,
    )


def test_a_session_reports_its_providers(example):
    session = place(LAYER, mode="compile")
    assert session.get_providers() == [EXAMPLE, CPU] == lissom.get_available_providers()[-2:]
    assert session.get_provider_options() == {EXAMPLE: {"mode": "compile"}, CPU: {}}
    session.set_providers([CPU, EXAMPLE])  # the CPU, being first, takes all
    assert session.get_providers() == [CPU]
    session.set_providers([EXAMPLE], [{"decline": "Relu"}])
    listed = session.get_provider_graph_assignment_info()
    assert [(part.ep_name, len(part.get_nodes())) for part in listed] == [(EXAMPLE, 2), (CPU, 1)]


def test_a_group_is_cut_where_a_cycle_would_form(mode):
    placement = checked(DETOUR, X, mode=mode)
    assert parts(placement) == [["Relu", "Mul"], ["Add"]]
    assert copies(placement) == (["s", "x"], ["a", "y"])  # b stays on the device
    assert reasons(placement) == {
        "Sigmoid": "its compiler declined the node"
        if mode == "compile"
        else "it has no kernel for the operator"
    }


def test_kernels_are_matched_by_version_and_type(example):
    text = """(float[2] x, int32[2] n) => (float[2] y, int32[2] m, float[2] z) {
      y = Mul(x, x)  m = Add(n, n)  z = Relu(x) }"""
    feeds = {"x": random(2), "n": np.int32([1, 2])}
    assert reasons(checked(model(text), feeds, decline="Relu")) == {
        "Add": "its kernel does not take int32",
        "Relu": "it has a kernel, but declined the node",
    }
    old = model("(float[2,2] x) => (float[2,2] y) { t = Relu(x)  y = MatMul(t, t) }", opset=5)
    assert reasons(place(old).placement()) == {"Relu": "it has no kernel for version 1 of the operator"}


def test_shape_arithmetic_stays_on_the_cpu_and_reads_no_elements(example):
    graph = model(
        """(float[N,M] x) => (float[M,N] y) {
          a = Relu(x)  s = Shape(a)  turned = Gather(s, order)  b = Reshape(a, turned)  y = Mul(b, b) }""",
        order=[1, 0],
    )
    session = place(graph)
    for shape in (2, 3), (4, 1), (5, 2), (2, 3):
        assert_same(session.run(None, {"x": random(*shape)}), reference(graph, {"x": random(*shape)}))
    placement = session.placement()
    assert all("shape arithmetic" in reason for reason in reasons(placement).values())
    assert set(reasons(placement)) == {"Shape", "Gather"} and copies(placement) == (["x"], ["y"])


def test_what_follows_from_shapes_is_copied_once(example):
    graph = model("(float[N] x) => (float[N] y) { s = Shape(x)  n = Cast<to=1>(s)  y = Mul(x, n) }")
    session = place(graph)
    for size, copied in (3, ["n", "x"]), (3, ["x"]), (5, ["n", "x"]), (6, ["n", "x"]), (7, ["n", "x"]):
        assert_same(session.run(None, {"x": random(size)}), [random(size) * size])
        assert copies(session.placement())[0] == copied


def test_small_islands_go_back_to_the_cpu(mode):
    graph = model(
        """(float[32,512] x) => (float[32,512] y) {
          a = Tanh(x)  b = Relu(a)  c = Erf(b)  d = MatMul(c, w)  y = Tanh(d) }""",
        w=random(512, 512),
    )
    placement = place(graph, small_parts=False, mode=mode).placement()
    assert parts(placement) == [["MatMul"]] and "too small" in reasons(placement)["Relu"]
    assert parts(place(LAYER, small_parts=False, mode=mode).placement()), "it borders no node on the CPU"


def test_a_provider_that_takes_nothing_is_a_warning(example):
    with pytest.warns(UserWarning, match=r"takes no node of this model: 1 Tanh \(it has no kernel"):
        session = place(model("(float[2] x) => (float[2] y) { y = Tanh(x) }"))
    assert session.get_providers() == [CPU] and list(reasons(session.placement())) == ["Tanh"]


def test_the_cpu_can_be_forbidden(example):
    strict = options(False, **{"session.disable_cpu_ep_fallback": "1"})
    assert lissom.InferenceSession(LAYER.SerializeToString(), strict, [EXAMPLE]).get_providers()[0] == EXAMPLE
    with pytest.raises(lissom.Error, match=r"1 node would run on the CPU: 1 Sigmoid \(it has no kernel"):
        lissom.InferenceSession(DETOUR.SerializeToString(), strict, [EXAMPLE])
    with pytest.raises(lissom.Error, match="3 nodes would run on the CPU"):
        lissom.InferenceSession(LAYER.SerializeToString(), strict)


NORMALIZATION = """(float[N,4] x) => (float[N,4] y) {
  mean = ReduceMean<axes=[-1]>(x)  d = Sub(x, mean)  square = Pow(d, two)
  variance = ReduceMean<axes=[-1]>(square)  padded = Add(variance, epsilon)  root = Sqrt(padded)
  core = Div(d, root)  scaled = Mul(core, scale)  y = Add(scaled, bias) }"""


@pytest.mark.parametrize(
    ("scale", "declined", "fused"),
    [((4,), "", True), ((2, 1), "", False), ((4,), "LayerNormalization", False)],
)
def test_functions_are_fused_for_the_kernels_that_exist(example, recwarn, scale, declined, fused):
    constants = {
        "two": np.float32(2),
        "epsilon": np.float32(1e-3),
        "scale": random(*scale),
        "bias": random(4),
    }
    placement = checked(model(NORMALIZATION, opset=13, **constants), X, decline=declined)
    assert (parts(placement) == [["LayerNormalization"]]) == fused
    assert ("ReduceMean" in reasons(placement)) != fused  # what the provider declines is spelt out again


def normalization(text=NORMALIZATION):
    constants = {"two": np.float32(2), "epsilon": np.float32(1e-3), "scale": random(4), "bias": random(4)}
    return model(text, opset=13, **constants)


def test_a_provider_gets_each_spelling_that_the_cpu_knows(example):
    graph = normalization(NORMALIZATION.replace("Pow(d, two)", "Mul(d, d)"))
    assert parts(checked(graph, X)) == [["LayerNormalization"]]


@pytest.mark.parametrize("own", [{"decline": "LayerNormalization"}, {"mode": "compile"}])
def test_a_provider_without_the_operator_is_offered_the_models_own_nodes(example, own):
    placement = checked(normalization(), X, **own)
    assert parts(placement) == [["Add"], ["Mul", "Add"]]
    assert copies(placement) == (["core", "variance"], ["padded", "y"])


def test_what_providers_leave_is_fused_for_the_cpu(mode):
    graph = model("(float[N,4] x) => (float[N,4] y) { a = Relu(x)  s = Sigmoid(a)  y = Mul(a, s) }")
    session = place(graph, mode=mode, decline="Mul")
    assert "Swish" in session.operators() and set(reasons(session.placement())) == {"Sigmoid", "Mul"}
    assert_same(session.run(None, X), reference(graph, X), 1e-6, 1e-6)


def test_convolutions_get_their_channels_last(mode):
    graph = model(
        """(float[1,3,5,6] x) => (float[1,4,4,5] y) {
          a = Conv(x, w, bias)  b = Relu(a)  c = Mul(b, gain)  d = Conv(c, v)  y = Add(d, b) }""",
        w=random(4, 3, 2, 2), v=random(4, 4, 1, 1), bias=random(4), gain=random(4, 1, 1),
    )  # fmt: skip
    placement = checked(graph, {"x": random(1, 3, 5, 6)}, mode=mode)
    assert parts(placement) == [["Transpose", "Conv", "Relu", "Mul", "Conv", "Add", "Transpose"]]
    assert {node.domain for node in placement.parts[0].nodes if node.op_type == "Conv"} == {
        "com.ms.internal.nhwc"
    }


def test_a_convolution_that_goes_back_keeps_its_layout(mode):
    graph = model(
        "(float[1,3,4,4] x) => (float[1,2,4,4] y) { a = Tanh(x)  b = Conv(a, w)  y = Tanh(b) }",
        w=random(2, 3, 1, 1),
    )
    with pytest.warns(UserWarning, match="too small"):
        placement = checked(graph, {"x": random(1, 3, 4, 4)}, small_parts=False, mode=mode)
    assert [(node.op_type, node.domain) for node in placement.cpu_nodes] == [
        ("Tanh", ""),
        ("Conv", ""),
        ("Tanh", ""),
    ]


@pytest.mark.parametrize("condition", [True, False])
def test_values_stay_on_the_device_through_a_branch(mode, condition):
    graph = model("""(float[N,4] x, bool c) => (float[N,4] y) {
      a = Relu(x)
      b = If(c) <then_branch = g () => (float[N,4] t) { t = Mul(a, a) },
                 else_branch = h () => (float[N,4] e) { e = Tanh(a) }>
      y = Add(b, a) }""")
    placement = checked(graph, X | {"c": np.array(condition)}, mode=mode)
    assert sorted(parts(placement)) == [["Add"], ["Mul"], ["Relu"]]
    assert [len(names) for names in copies(placement)] == ([1, 1] if condition else [2, 2])


LOOP = model("""(float[2,4] x, int64 n) => (float[2,4] y, float[?,2,4] each) {
  a = Relu(x)
  y, each = Loop(n, , x) <body = g (int64 i, bool go, float[2,4] sum)
    => (bool go, float[2,4] next, float[2,4] p) { next = Add(sum, a)  p = Mul(sum, a) }> }""")


@pytest.mark.parametrize("trips", [0, 3])
def test_carried_and_captured_values_stay_on_the_device_through_a_loop(mode, trips):
    session, a = place(LOOP, mode=mode), np.maximum(X["x"], 0)
    each = np.float32([(X["x"] + trip * a) * a for trip in range(trips)]).reshape(trips, 2, 4)
    assert_same(session.run(None, X | {"n": np.array(trips)}), [X["x"] + trips * a, each], 1e-6, 1e-6)
    assert parts(session.placement()) == [["Relu"], ["Add", "Mul"]]
    assert copies(session.placement()) == (["x"], ["p"] * trips + ["y"])


def test_a_loop_counts_as_the_providers_if_it_has_the_host_make_its_kernel(example):
    strict, content = options(**{"session.disable_cpu_ep_fallback": "1"}), LOOP.SerializeToString()
    assert (
        "provider's request"
        in reasons(lissom.InferenceSession(content, strict, [EXAMPLE]).placement())["Loop"]
    )
    with pytest.raises(lissom.Error, match="1 node would run on the CPU: 1 Loop"):
        lissom.InferenceSession(content, strict, [(EXAMPLE, {"decline": "Loop"})])


def test_a_result_that_a_kernel_writes_to_the_host_is_waited_for(example):
    graph = model("(float[2,4] x) => (float y) { most = ReduceMax<keepdims=0>(x)  y = Tanh(most) }")
    assert copies(checked(graph, X)) == (["x"], [])


def test_outputs_of_every_origin(mode):
    graph = model(
        """(float[N,4] x, string[1] s)
        => (float[N,4] y, float[N,4] again, float[N,4] same, string[1] t, float[2] k) {
          y = Relu(x)  again = Identity(y)  same = Identity(x)  t = Identity(s)  k = Identity(fixed) }""",
        fixed=random(2),
    )
    for x in X["x"], np.zeros((0, 4), np.float32):
        outputs = place(graph, mode=mode).run(None, {"x": x, "s": np.array(["a"], object)})
        assert_same(outputs, [np.maximum(x, 0), np.maximum(x, 0), x, np.array(["a"], object), random(2)])
        assert not np.shares_memory(outputs[0], outputs[1]) and not np.shares_memory(outputs[2], x)


def test_sequences_and_optionals_pass_by(mode):
    graph = model("""(float[2] x, seq(float[2]) items, optional(float[2]) maybe)
      => (seq(float[2]) more, bool has) {
      y = Relu(x)  more = SequenceInsert(items, y)  has = OptionalHasElement(maybe) }""")
    more, has = place(graph, mode=mode).run(
        None, {"x": np.float32([-1, 2]), "items": [random(2)], "maybe": None}
    )
    assert_same([*more, has], [random(2), np.float32([0, 2]), np.array(False)])


def test_the_cpu_widens_halves_around_a_part(mode):
    graph = model("""(float16[4] x) => (float16[4] y) {
      a = Tanh(x)  b = Cast<to=1>(a)  c = Mul(b, b)  d = Cast<to=10>(c)  y = Add(d, x) }""")
    x = np.float16([0.5, -1, 2, 0])
    session = place(graph, mode=mode)
    assert_same(session.run(None, {"x": x}), reference(graph, {"x": x}), 2e-3, 2e-3)
    assert parts(session.placement()) == [["Mul"]]


def test_two_providers_share_a_model_and_a_memory(example, library):
    lissom.register_execution_provider_library("Second", library)
    wanted = [(EXAMPLE, {"decline": "Add"}), ("Second", {"mode": "compile"})]
    try:
        session = lissom.InferenceSession(LAYER.SerializeToString(), options(), wanted)
    finally:
        lissom.unregister_execution_provider_library("Second")  # the session keeps it
    assert_same(session.run(None, X), reference(LAYER, X), 1e-5, 1e-5)
    assert [part.ep_name for part in session.placement().parts] == [EXAMPLE, EXAMPLE, "Second"]
    assert session.get_providers() == [EXAMPLE, "Second", CPU] and copies(session.placement()) == (
        ["x"],
        ["y"],
    )


def test_threads_share_a_session(mode):
    session, feeds = place(DETOUR, mode=mode), [{"x": random(n, 4)} for n in range(1, 25)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: session.run(None, each), feeds))
    for outputs, each in zip(results, feeds, strict=True):
        assert_same(outputs, reference(DETOUR, each), 1e-5, 1e-5)


def test_profiles_show_kernels_transfers_and_the_providers_own_events(example, tmp_path):
    traced = options()
    traced.enable_profiling, traced.profile_file_prefix = True, str(tmp_path / "trace")
    session = lissom.InferenceSession(DETOUR.SerializeToString(), traced, [EXAMPLE])
    steps = session.profile(X)
    on_provider = "MemcpyFromHost Relu Mul MemcpyToHost MemcpyFromHost Add MemcpyToHost"
    assert [step.op for step in steps if step.provider == EXAMPLE] == on_provider.split()
    assert [step.nodes for step in steps if step.provider == CPU] == [("s",)]
    events = json.loads(Path(session.end_profiling()).read_text())
    assert {event["args"]["provider"] for event in events if event["cat"] == "Node"} == {EXAMPLE, CPU}
    launches = [event["args"]["parent_name"] for event in events if event["cat"] == "Kernel"]
    assert launches == ["a_kernel_time", "b_kernel_time", "y_kernel_time"]


def random_graph(seed):
    """The provider's operators among the CPU's, on images of one shape, so that any may meet any other."""
    choose = seeded.Random(seed)
    names, lines = ["x"], []
    for number in range(choose.randint(2, 14)):
        a, b = choose.choice(names[-3:]), choose.choice(names)
        last = ",".join(map(str, choose.sample([1, 2, 3], 3)))
        calls = [
            f"Conv({a}, filter)",
            f"Conv({a}, filter, row)",
            f"Relu({a})",
            f"Add({a}, {b})",
            f"Mul({a}, gain)",
        ]
        calls += [
            f"Mul(row, {a})",
            f"Add({a}, plane)",
            f"Transpose<perm=[0,{last}]>({a})",
            f"MatMul({a}, plane)",
        ]
        calls += [f"Tanh({a})", f"Sub({a}, {b})", f"Softmax<axis=1>({a})", f"Reshape({a}, sizes)"]
        names.append(f"v{number}")
        lines.append(f"{names[-1]} = {choose.choice(calls)}")
    outputs = ", ".join(f"float[N,3,3,3] {name}" for name in sorted({names[-1], choose.choice(names[1:])}))
    constants = {
        "filter": random(3, 3, 1, 1),
        "gain": random(3, 1, 1),
        "row": random(3),
        "plane": random(3, 3),
    }
    return model(
        f"(float[N,3,3,3] x) => ({outputs}) {{ {' '.join(lines)} }}", sizes=[-1, 3, 3, 3], **constants
    )


@pytest.mark.filterwarnings("ignore:.*takes no node")
def test_random_graphs(mode):
    for seed in range(120):
        declined = ["", "Transpose", "Add"][seed % 3]
        checked(random_graph(seed), {"x": random(1 + seed % 2, 3, 3, 3)}, mode=mode, decline=declined)


def test_a_placed_model_outlives_its_file(mode, tmp_path):
    path, w = tmp_path / "model.onnx", np.arange(1 << 15, dtype=np.float32)
    graph = model("(float[32768] x) => (float[32768] y) { y = Add(x, w) }", w=w)
    path.write_bytes(graph.SerializeToString())
    session = lissom.InferenceSession(path, options(), [(EXAMPLE, {"mode": mode})])
    path.write_bytes(bytes(path.stat().st_size))
    assert EXAMPLE in session.get_providers()
    assert_same(session.run(None, {"x": w}), [2 * w])
