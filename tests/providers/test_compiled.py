"""EPContext models, and other operators that only a provider has."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from lissom import errors
from providers.example import CPU, EXAMPLE, copy_of_library, options, parts
from support import assert_same, model, random

W, B = random(4, 4), random(4)
LAYERS = model(
    """(float[N,4] x) => (float[N,4] y, float[N,4] early) {
      a = MatMul(x, w)  early = Relu(a)  t = Tanh(early)  s = Sub(t, b)  m = Mul(s, x)  y = Add(m, b) }""",
    21,
    w=W,
    b=B,
)
FEEDS = {"x": random(3, 4)}
EARLY = np.maximum(FEEDS["x"] @ W, 0)
ANSWERS = [(np.tanh(EARLY) - B) * FEEDS["x"] + B, EARLY]
COMPILING = {"mode": "compile"}
NOT_COMPILING = {"mode": "compile", "fail": "compile"}
Compatibility = lissom.OrtCompiledModelCompatibility


@pytest.fixture(autouse=True)
def folder(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    onnx.save(LAYERS, "model.onnx")


def settings(own=COMPILING, entries=None):
    made = options(**entries or {})
    made.add_provider(EXAMPLE, own)
    return made


def compiled(path="out/saved.onnx", source="model.onnx", entries=None, **arguments):
    lissom.ModelCompiler(settings(entries=entries), source, **arguments).compile_to_file(path)
    return path


def operators_in(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def assert_runs_without_compiling(source, made=None):
    made = made or settings(NOT_COMPILING)
    made.add_session_config_entry("session.disable_model_compile", "1")
    session = lissom.InferenceSession(source, made)
    assert_same(session.run(None, FEEDS), ANSWERS, 1e-5, 1e-5)
    assert parts(session.placement()) == [["EPContext"], ["EPContext"]]


def edited(path, change):
    saved = onnx.load(path)
    change(saved)
    onnx.save(saved, path)
    return path


@pytest.mark.parametrize("embeds", [False, True])
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_compiled_model_runs_without_compiling(embeds, level):
    level = lissom.GraphOptimizationLevel[level]
    path = compiled(embed_compiled_data_into_model=embeds, graph_optimization_level=level)
    assert operators_in(path) == ["EPContext", "Tanh", "Sub", "EPContext"]
    assert [each.name for each in onnx.load(path).graph.initializer] == ["b"]
    assert len(list(Path("out").glob("*.bin"))) == (0 if embeds else 2)
    Path("out").rename("moved")
    assert_runs_without_compiling("moved/saved.onnx")


def test_a_session_saves_what_it_compiles():
    entries = {"ep.context_enable": "1", "ep.context_model_external_initializers_file_name": "rest.data"}
    session = lissom.InferenceSession("model.onnx", settings(entries=entries))
    assert_same(session.run(None, FEEDS), ANSWERS, 1e-5, 1e-5)
    assert Path("rest.data").read_bytes() == B.tobytes()
    assert_runs_without_compiling("model_ctx.onnx")
    with pytest.raises(errors.Fail, match="exists already"):
        lissom.InferenceSession("model.onnx", settings(entries=entries))


def test_bytes_find_their_contexts_beside_the_named_path():
    where = {"ep.context_file_path": "out/saved.onnx"}
    lissom.InferenceSession(LAYERS.SerializeToString(), settings(entries=where | {"ep.context_enable": "1"}))
    assert_runs_without_compiling(Path("out/saved.onnx").read_bytes(), settings(NOT_COMPILING, where))


def test_functions_stand_in_for_context_files():
    kept = {}

    def read(name, buffer):
        buffer.allocate(len(kept[name]))
        buffer.write(kept[name])

    compiler = lissom.ModelCompiler(settings(), "model.onnx")
    compiler.set_ep_context_binary_information("out", "saved.onnx")
    compiler.set_ep_context_data_write_func(lambda name, data: kept.update({name: data.read()}))
    saved = compiler.compile_to_bytes()
    assert len(kept) == 2 and not list(Path("out").iterdir())
    reading = settings(NOT_COMPILING)
    reading.set_ep_context_data_read_func(read, 1 << 20)
    assert_runs_without_compiling(saved, reading)
    reading.set_ep_context_data_read_func(read, 8)
    with pytest.raises(lissom.Error, match="exceed the maximum of 8"):
        lissom.InferenceSession(saved, reading)


def test_a_weightless_model_keeps_its_weights_outside_the_contexts():
    path = compiled(entries={"ep.enable_weightless": "1"})
    assert {each.name for each in onnx.load(path).graph.initializer} == {"w", "b"}
    assert not any("weight" in context.read_text() for context in Path("out").glob("*.bin"))
    assert_runs_without_compiling(path)


def test_a_branch_is_compiled_in_its_place():
    graph = model(
        """(bool c, float[2] x) => (float[2] y) { y = If(c) <
          then_branch = t () => (float[2] a) { a = Add(x, x) },
          else_branch = e () => (float[2] n) { n = Neg(x) }> }""",
        21,
    )
    saved = lissom.ModelCompiler(settings(), graph.SerializeToString(), True).compile_to_bytes()
    session, x = lissom.InferenceSession(saved, settings(NOT_COMPILING)), random(2)
    for condition, answer in (True, x + x), (False, -x):
        assert_same(session.run(None, {"c": np.array(condition), "x": x}), [answer])
    assert parts(session.placement()) == [["EPContext"]]


def test_a_context_may_have_attributes_of_its_providers_own():
    own = onnx.helper.make_attribute("is_for_many_chips", 1)
    assert_runs_without_compiling(edited(compiled(), lambda saved: saved.graph.node[0].attribute.append(own)))


def test_kernels_leave_the_model_as_it_is():
    lissom.ModelCompiler(settings({}), "model.onnx").compile_to_file("out/saved.onnx")
    assert operators_in("out/saved.onnx") == operators_in("model.onnx")


@pytest.mark.parametrize("location", ["../outside.bin", "{absolute}", "link.bin"])
def test_a_context_file_may_not_lie_outside_the_folder(location):
    def point_outside(saved):
        (cache,) = (each for each in saved.graph.node[0].attribute if each.name == "ep_cache_context")
        Path("out", cache.s.decode()).rename("outside.bin")
        Path("out/link.bin").symlink_to("../outside.bin")
        cache.s = location.format(absolute=Path("outside.bin").resolve()).encode()

    with pytest.raises(errors.InvalidArgument, match="is not inside the model's folder"):
        lissom.InferenceSession(edited(compiled(), point_outside), settings())


def test_what_is_refused():
    with pytest.raises(errors.ModelRequiresCompilation, match="would have to compile"):
        forbidding = options(**{"session.disable_model_compile": "1"})
        lissom.InferenceSession("model.onnx", forbidding, [(EXAMPLE, COMPILING), CPU])
    with pytest.raises(errors.InvalidGraph, match="compiled already"):
        compiled("again.onnx", source=compiled())
    for context in Path("out").glob("*.bin"):
        context.unlink()
    with pytest.raises(errors.NotImplemented, match=r"compiled for example.*missing or damaged"):
        lissom.InferenceSession("out/saved.onnx", options(), [EXAMPLE, CPU])


def test_the_provider_judges_what_it_has_compiled(capfd):
    path = compiled()
    devices = [device for device in lissom.get_ep_devices() if device.ep_name == EXAMPLE]
    info = lissom.get_compatibility_info_from_model(path, EXAMPLE)
    assert lissom.get_model_compatibility_for_ep_devices(devices, info) == Compatibility.EP_SUPPORTED_OPTIMAL

    def noted(text):
        notes = {f"ep_compatibility_info.{EXAMPLE}": text}
        return edited(path, lambda saved: onnx.helper.set_model_props(saved, notes))

    assert_runs_without_compiling(noted("example format 1"))
    assert "if it were compiled again" in capfd.readouterr().err
    with pytest.raises(errors.Fail, match="fail_on_suboptimal_compiled_model"):
        lissom.InferenceSession(path, settings(entries={"session.fail_on_suboptimal_compiled_model": "1"}))
    with pytest.raises(errors.Fail, match="cannot run what was compiled for 'other'"):
        lissom.InferenceSession(noted("other"), settings())


def test_a_package_gives_the_variant_that_the_provider_likes_best():
    package = lissom.ModelPackage()
    package.set_component_inline("net", '{"variants": {"cpu": {"ep": "CPUExecutionProvider"}}}')
    for name, device, info in ("npu", "npu", 2), ("unknown", "gpu", 9), ("old", "gpu", 1), ("new", "gpu", 2):
        fields = f'"ep": "{EXAMPLE}", "device": "{device}", "compatibility_string": "example format {info}"'
        package.set_variant("net", name, f"{{{fields}}}")
    info = '{"model_file": "saved.onnx", "provider_options": {"latency_us": "1"}}'
    package.set_variant_executor_info_inline("net", "new", "ort", info)
    package.commit("package")
    Path(compiled()).parent.rename("package/new")
    wanted = lissom.ModelPackageOptions(settings(NOT_COMPILING))
    chosen = lissom.ModelPackageContext("package").select_component("net", wanted)
    assert chosen.get_selected_variant_name() == "new"
    session = chosen.create_session()
    assert_same(session.run(None, FEEDS), ANSWERS, 1e-5, 1e-5)
    assert session.get_provider_options()[EXAMPLE] == NOT_COMPILING | {"latency_us": "1"}


@pytest.fixture
def oracle_settings(tmp_path):
    onnxruntime.register_execution_provider_library(EXAMPLE, copy_of_library(tmp_path))

    def make(own):
        made = onnxruntime.SessionOptions()
        made.add_provider_for_devices([e for e in onnxruntime.get_ep_devices() if e.ep_name == EXAMPLE], own)
        return made

    yield make
    onnxruntime.unregister_execution_provider_library(EXAMPLE)


@pytest.mark.parametrize("embeds", [False, True])
def test_onnx_runtime_and_lissom_read_each_others(oracle_settings, embeds):
    """ONNX Runtime can run the example only on a whole model."""
    onnx.utils.extract_model("model.onnx", "first.onnx", ["x"], ["early"])
    ours = compiled(source="first.onnx", embed_compiled_data_into_model=embeds)
    answers = onnxruntime.InferenceSession(ours, oracle_settings(NOT_COMPILING)).run(None, FEEDS)
    assert_same(answers, [EARLY], 1e-5, 1e-5)
    onnxruntime.ModelCompiler(oracle_settings(COMPILING), "first.onnx", embeds).compile_to_file("theirs.onnx")
    session = lissom.InferenceSession("theirs.onnx", settings(NOT_COMPILING))
    assert_same(session.run(None, FEEDS), [EARLY], 1e-5, 1e-5)


def own_operator(name):
    graph = model(
        f"(float[N] x) => (float[N] y) <float[N] r> {{ r = com.example.{name}(x)  y = Tanh(r) }}", 21
    )
    graph.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    return graph.SerializeToString()


def test_an_operator_that_only_the_provider_has_reaches_it():
    session, x = lissom.InferenceSession(own_operator("Relu"), providers=[EXAMPLE]), random(5)
    assert_same(session.run(None, {"x": x}), [np.tanh(np.maximum(x, 0))], 1e-6, 1e-6)
    assert parts(session.placement()) == [["Relu"]]  # however small it is
    with pytest.raises(errors.NotImplemented, match=r"unsupported operators: com\.example::Other.*no kernel"):
        lissom.InferenceSession(own_operator("Other"), providers=[EXAMPLE])
