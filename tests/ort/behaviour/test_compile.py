"""The compile API without a provider: it saves the model. tests/providers has what providers compile."""

import ctypes as c
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from ort.abi import FAIL, NOT_IMPLEMENTED, Handle, Size
from ort.behaviour.editing import model_like
from ort.behaviour.front_ends import in_c_with_oracle, model, with_oracle
from support import assert_same, ramp

X, W, S = ramp(2, 512), ramp(512) + 1, np.float32([3])
SCALING = model(
    "(float[N,512] x) => (float[N,512] y) { i = Identity(x)  a = Mul(i, w)  y = Mul(a, s) }", w=W, s=S
)
BYTES = SCALING.SerializeToString()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("model.onnx").write_bytes(BYTES)


def places(saved):
    """Each initializer's file and offset, or None."""
    saved = onnx.load_from_string(saved if isinstance(saved, bytes) else Path(saved).read_bytes())
    entries = {each.name: {e.key: e.value for e in each.external_data} for each in saved.graph.initializer}
    return {name: (at["location"], int(at["offset"])) if at else None for name, at in entries.items()}


def assert_runs(saved):
    assert_same(onnxruntime.InferenceSession(saved).run(None, {"x": X}), [X * W * S])


@with_oracle
@pytest.mark.parametrize("source", ["model.onnx", BYTES], ids=["file", "bytes"])
def test_each_output_has_the_model(ort, source):
    compiler, pieces = ort.ModelCompiler(ort.options(), source), []
    compiler.compile_to_file("out/saved.onnx")
    compiler.compile_to_stream(pieces.append)
    assert b"".join(pieces) == compiler.compile_to_bytes() == Path("out/saved.onnx").read_bytes()
    assert_runs("out/saved.onnx")


def test_the_default_output_lies_beside_the_input(ort):
    ort.ModelCompiler(ort.options(), "model.onnx").compile_to_file()
    assert_runs("model_ctx.onnx")
    with ort.refuses("needs a path"):
        ort.ModelCompiler(ort.options(), BYTES).compile_to_file()


@with_oracle
@pytest.mark.parametrize("optimizes", [False, True])
def test_it_optimises_only_if_asked(ort, optimizes):
    level = (
        {"graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC} if optimizes else {}
    )
    saved = ort.ModelCompiler(ort.options(), BYTES, **level).compile_to_bytes()
    assert ("Identity" in [node.op_type for node in onnx.load_from_string(saved).graph.node]) != optimizes
    assert_runs(saved)


@with_oracle
def test_large_initializers_go_to_a_file_beside_the_output(ort):
    ort.ModelCompiler(ort.options(), BYTES, external_initializers_file_path="w.bin").compile_to_file(
        "out/a.onnx"
    )
    assert places("out/a.onnx") == {"w": ("w.bin", 0), "s": None}
    assert_runs("out/a.onnx")


@with_oracle
def test_a_function_may_leave_initializers_where_they_are(ort):
    onnx.save(onnx.load("model.onnx"), "split.onnx", save_as_external_data=True, location="split.data")
    seen = {}

    def place(name, value, source):
        seen[name] = value.numpy().copy(), source and (source.filepath, source.file_offset, source.byte_size)
        return source

    ort.ModelCompiler(ort.options(), "split.onnx", get_initializer_location_func=place).compile_to_file(
        "a.onnx"
    )
    assert_same([seen["w"][0], seen["s"][0]], [W, S])
    assert (seen["w"][1], seen["s"][1]) == (("split.data", 0, W.nbytes), None)
    assert places("a.onnx") == {"w": ("split.data", 0), "s": None}
    assert_runs("a.onnx")


@with_oracle
def test_a_function_may_store_initializers_itself(ort):
    with open("own.bin", "wb") as file:

        def place(_name, value, _source):
            return ort.OrtExternalInitializerInfo("own.bin", file.tell(), file.write(value.numpy().tobytes()))

        ort.ModelCompiler(ort.options(), BYTES, get_initializer_location_func=place).compile_to_file("a.onnx")
    assert {place[0] for place in places("a.onnx").values()} == {"own.bin"}
    assert_runs("a.onnx")


@with_oracle
def test_what_is_refused(ort):
    with ort.refuses("no provider has compiled", FAIL):
        ort.ModelCompiler(ort.options(), BYTES, flags=1).compile_to_file("out/a.onnx")
    with ort.refuses("exists already", FAIL):
        ort.ModelCompiler(ort.options(), BYTES, flags=2).compile_to_file("model.onnx")
    with ort.refuses("does not exist"):
        ort.ModelCompiler(ort.options(), "absent.onnx").compile_to_bytes()
    with ort.refuses("relative"):
        absolute = str(Path("out/w.bin").resolve())
        ort.ModelCompiler(ort.options(), BYTES, external_initializers_file_path=absolute).compile_to_bytes()
    with ort.refuses("division by zero", FAIL):
        ort.ModelCompiler(ort.options(), BYTES).compile_to_stream(lambda _: 1 / 0)
    assert not list(Path("out").iterdir()) and Path("model.onnx").read_bytes() == BYTES


@with_oracle
def test_a_session_saves_nothing_if_nothing_is_compiled(ort):
    ort.InferenceSession("model.onnx", ort.options({"ep.context_enable": "1"}))
    assert not Path("model_ctx.onnx").exists()


@with_oracle
def test_a_compiled_model_names_its_provider(ort):
    compiled = model('(float[2] x) => (float[2] y) { y = com.microsoft.EPContext<source="QNN">(x) }')
    with ort.refuses("compiled for QNN", NOT_IMPLEMENTED):
        ort.load(compiled)


@in_c_with_oracle
def test_initializers_go_to_a_buffer_at_the_alignment_asked_for(ort):
    compiler = ort.ModelCompiler(ort.options(), BYTES)
    api, data, size = compiler.api, Handle(), Size()
    api.ModelCompilationOptions_SetOutputModelExternalInitializersBuffer(
        compiler.handle, "./w.bin", 0, api.allocator, c.byref(data), c.byref(size)
    )
    api.ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(compiler.handle, 8192, 0)
    compiler.compile_to_file("a.onnx")
    assert sorted(places("a.onnx").values()) == [("w.bin", 0), ("w.bin", 8192)] and not Path("w.bin").exists()
    Path("w.bin").write_bytes(c.string_at(data, size.value))
    api.AllocatorFree(api.allocator, data)
    assert_runs("a.onnx")
    with ort.refuses("power of two"):
        api.ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(compiler.handle, 48, 0)


@in_c_with_oracle
def test_the_input_may_come_from_the_editor(ort):
    compiler = ort.ModelCompiler(ort.options(), "absent.onnx")
    draft = model_like(ort.api, SCALING)
    ort.api.ModelCompilationOptions_SetInputModel(compiler.handle, draft)
    saved = compiler.compile_to_bytes()
    ort.api.ReleaseModel(draft)
    assert_runs(saved)


@in_c_with_oracle
def test_there_are_three_weightless_modes(ort):
    compiler = ort.ModelCompiler(ort.options(), BYTES)
    for mode in range(3):
        ort.api.ModelCompilationOptions_SetWeightlessMode(compiler.handle, mode)
    with ort.refuses("0, 1 or 2, not 3"):
        ort.api.ModelCompilationOptions_SetWeightlessMode(compiler.handle, 3)


@with_oracle
def test_a_model_with_a_scalar_input_keeps_its_declaration(ort):
    graph = model("(float[N] x, float k) => (float[N] y) { y = Mul(x, k) }")
    saved = ort.ModelCompiler(ort.options(), graph.SerializeToString()).compile_to_bytes()
    assert onnx.load_from_string(saved).graph.input == graph.graph.input


@with_oracle
def test_compatibility_info_is_read_from_the_metadata(ort):
    noted = onnx.load("model.onnx")
    onnx.helper.set_model_props(noted, {"ep_compatibility_info.Some": "chip 7", "Other": "x"})
    onnx.save(noted, "noted.onnx")
    state = ort.capi.onnxruntime_pybind11_state
    assert state.get_compatibility_info_from_model("noted.onnx", "Some") == "chip 7"
    assert state.get_compatibility_info_from_model_bytes(noted.SerializeToString(), "Some") == "chip 7"
    assert state.get_compatibility_info_from_model("noted.onnx", "Other") is None
    with ort.refuses("no valid ONNX file", 10):
        state.get_compatibility_info_from_model_bytes(b"\xff\xff\xff", "Some")
