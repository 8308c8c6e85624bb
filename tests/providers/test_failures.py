"""A provider that is missing or fails, at any stage, names the cause and leaves the process usable."""

import sys
import warnings

import pytest

import lissom
from lissom.dropin.files import c_library
from lissom.errors import EPFail, NoSuchFile
from ort.abi import compile_c
from providers.example import CPU, EXAMPLE, checked, options, place
from support import assert_same, model, random, reference
from support.commands import python

X = {"x": random(2, 2)}
SQUARE = model("(float[2,2] x) => (float[2,2] y) { t = MatMul(x, x)  y = Relu(t) }")
BYTES = SQUARE.SerializeToString()


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("CUDAExecutionProvider", "plugin-ep-cuda"),
        ("tensorrt", "pip install onnxruntime-ep-nv-tensorrt-rtx"),
        ("CoreMLExecutionProvider", "pip install onnxruntime-ep-webgpu"),
        ("Nonesuch", "there is no provider 'Nonesuch': there are .*CPUExecutionProvider"),
    ],
)
def test_a_missing_provider_names_the_remedy(name, remedy):
    with pytest.raises(EPFail, match=remedy):
        lissom.InferenceSession(BYTES, providers=[name])


def test_a_wish_list_goes_on_with_one_warning(example):
    wishes = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 0}), EXAMPLE, CPU]
    with pytest.warns(UserWarning) as caught:
        session = lissom.InferenceSession(BYTES, providers=wishes)
    assert len(caught) == 1 and session.get_providers() == [EXAMPLE, CPU]
    assert all(
        part in str(caught[0].message) for part in ("Tensorrt", "CUDA", f"runs on {EXAMPLE} and the CPU")
    )


def test_the_stand_in_only_warns():
    program = """import sys, lissom.standin as ort
print(ort.InferenceSession(sys.argv[1], providers=["CUDAExecutionProvider"]).get_providers())"""
    done = python("-c", program, lissom.datasets.get_example("sigmoid.onnx"))
    assert done.stdout == f"['{CPU}']\n" and "CUDAExecutionProvider is not installed" in done.stderr


@pytest.mark.parametrize("arguments", [([CPU], [{}, {}]), ([(CPU,)], None), ([3], None), ([(CPU, 3)], None)])
def test_malformed_lists(arguments):
    with pytest.raises(ValueError, match="provider"):
        lissom.InferenceSession(BYTES, None, *arguments)


def test_files_that_are_no_plug_ins(tmp_path, example):
    (tmp_path / "notes.so").write_text("These are notes, and not a library of any kind at all. " * 4)
    with pytest.raises(NoSuchFile, match="no plug-in at"):
        lissom.register_execution_provider_library("bad", tmp_path / "absent.so")
    with pytest.raises(lissom.Error, match=r"cannot load the library .*notes\.so"):
        lissom.register_execution_provider_library("bad", tmp_path / "notes.so")
    with pytest.raises(
        EPFail, match="no plug-in of an execution provider: it does not export CreateEpFactories"
    ):
        lissom.register_execution_provider_library("bad", c_library())
    with pytest.raises(lissom.Error, match="no plug-in is registered as 'bad'"):
        lissom.unregister_execution_provider_library("bad")
    checked(SQUARE, X)


@pytest.mark.skipif(sys.platform != "linux", reason="builds ELF files")
def test_a_missing_dependency_is_named_and_a_bundled_one_is_found(tmp_path):
    (tmp_path / "driver.c").write_text("int drive(void) { return 1; }\n")
    (tmp_path / "plugin.c").write_text("int drive(void);\nint use(void) { return drive(); }\n")
    driver = compile_c(
        tmp_path / "driver.c", tmp_path / "kept", "-shared", "-fPIC", "-Wl,-soname,libdriver.so.7"
    )
    plugin = compile_c(tmp_path / "plugin.c", tmp_path / "plugin.so", "-shared", "-fPIC", driver)
    with pytest.raises(EPFail, match=r"needs the library libdriver\.so\.7, which was not found\. Install it"):
        lissom.register_execution_provider_library("needy", plugin)
    driver.rename(tmp_path / "libdriver.so.7.1.2")
    with pytest.raises(EPFail, match="does not export CreateEpFactories"):
        lissom.register_execution_provider_library("needy", plugin)


@pytest.mark.parametrize(
    ("stage", "message"), [("load", "failed to load"), ("devices", "failed to list its devices")]
)
def test_a_plug_in_that_fails_to_load(library, monkeypatch, stage, message):
    monkeypatch.setenv("EXAMPLE_PROVIDER_FAIL", stage)
    with pytest.raises(EPFail, match=f"{message}: asked to fail at {stage}"):
        lissom.register_execution_provider_library(EXAMPLE, library)
    assert EXAMPLE not in lissom.get_available_providers()


def test_a_driver_that_is_too_old(library, monkeypatch):
    monkeypatch.setenv("EXAMPLE_PROVIDER_FAIL", "driver")
    lissom.register_execution_provider_library(EXAMPLE, library)
    try:
        assert EXAMPLE not in lissom.get_available_providers()
        with pytest.raises(EPFail, match=r"accepts none.*too old, so update it \(it needs version 2\)"):
            place(SQUARE)
    finally:
        lissom.unregister_execution_provider_library(EXAMPLE)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"fail": "start"}, "failed to start: asked to fail"),
        ({"fail": "capability"}, "failed to choose its nodes: asked to fail"),
        ({"fail": "compile", "mode": "compile"}, "failed to compile: asked to fail"),
        ({"fail": "kernel"}, r"failed to make the kernel of 't' \(MatMul\): asked to fail"),
        ({"device_id": 1}, "has no device with the number 1: it has Example GPU"),
        ({"device_type": "NPU"}, "has no device of type NPU"),
    ],
)
def test_failures_before_the_first_run(example, own, message):
    with pytest.raises(EPFail, match=f"{EXAMPLE} {message}"):
        place(SQUARE, **own)
    with pytest.warns(UserWarning, match=f"{message}.*The model runs on the CPU"):
        session = lissom.InferenceSession(BYTES, providers=[(EXAMPLE, own), CPU])
    assert session.get_providers() == [CPU]
    assert_same(session.run(None, X), reference(SQUARE, X))
    checked(SQUARE, X)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("run", "failed to run .*asked to fail"),
        ("stream", "failed on its stream: asked to fail"),
        ("copy", "failed to copy a tensor: asked to fail"),
        ("allocate", "is out of memory: it cannot provide 16 bytes"),
    ],
)
def test_failures_in_a_run(mode, stage, message):
    with warnings.catch_warnings(action="error"):
        session = lissom.InferenceSession(BYTES, providers=[(EXAMPLE, {"fail": stage, "mode": mode}), CPU])
    for _ in range(2):
        with pytest.raises(EPFail, match=f"{EXAMPLE} {message}"):
            session.run(None, X)
    checked(SQUARE, X, mode=mode)


@pytest.mark.parametrize("stage", ["run", "stream"])
def test_a_session_recovers(mode, stage):
    session = place(SQUARE, mode=mode)
    session.set_ep_dynamic_options({"fail": stage})
    with pytest.raises(EPFail):
        session.run(None, X)
    session.set_ep_dynamic_options({"fail": ""})
    assert_same(session.run(None, X), reference(SQUARE, X), 1e-6, 1e-6)


@pytest.mark.parametrize(("stage", "message"), [("run start", "to start a run"), ("run end", "to end a run")])
def test_run_options_reach_the_provider(example, stage, message):
    session, run_options = place(SQUARE), lissom.RunOptions()
    run_options.add_run_config_entry("example.fail", stage)
    with pytest.raises(EPFail, match=message):
        session.run(None, X, run_options)
    assert_same(session.run(None, X), reference(SQUARE, X), 1e-6, 1e-6)


def test_a_failed_change_of_providers_keeps_the_session(example):
    session = lissom.InferenceSession(BYTES, options(), [EXAMPLE])
    with pytest.raises(EPFail):
        session.set_providers([(EXAMPLE, {"fail": "start"})])
    assert session.get_providers() == [EXAMPLE, CPU]
