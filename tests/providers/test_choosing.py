"""Finding plug-ins and hardware, `auto`, and the commands `devices` and `explain`."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import lissom
from bench.cache import ROOT
from lissom.providers import autotuning
from lissom.providers.accuracy import AccuracyCheck
from providers.example import CPU, EXAMPLE, options, place
from support import assert_same, load, model, random, reference
from support.commands import python

X = {"x": random(2, 4)}
DETOUR = model(
    "(float[2,4] x) => (float[2,4] y) { a = Relu(x)  s = Sigmoid(a)  b = Mul(a, a)  y = Add(b, s) }"
)
WHOLE = model("(float[2,4] x) => (float[2,4] y) { a = Relu(x)  y = Add(a, x) }")


def test_a_provider_by_its_devices_or_by_policy(example):
    cpu, *_, device = lissom.get_ep_devices()
    assert (cpu.ep_name, cpu.device.type) == (CPU, lissom.OrtHardwareDeviceType.CPU)
    assert (device.ep_name, device.ep_vendor, device.ep_metadata["version"]) == (EXAMPLE, "Example", "1.0.0")
    by_device, by_policy = lissom.SessionOptions(), lissom.SessionOptions()
    by_device.add_provider_for_devices([device], {"mode": "compile"})
    by_policy.set_provider_selection_policy(lissom.OrtExecutionProviderDevicePolicy.PREFER_GPU)
    assert by_device.has_providers() and not lissom.SessionOptions().has_providers()
    assert lissom.InferenceSession(WHOLE.SerializeToString(), by_device).placement().parts[0].compiled
    assert lissom.InferenceSession(WHOLE.SerializeToString(), by_policy).get_providers() != [CPU]
    with pytest.raises(ValueError, match="one provider"):
        by_device.add_provider_for_devices([cpu, device], {})


def test_a_provider_by_a_delegate(example):
    chosen = options()
    chosen.set_provider_selection_policy_delegate(lambda devices, *_: [devices[-1], devices[0]])
    assert lissom.InferenceSession(WHOLE.SerializeToString(), chosen).get_providers() == [EXAMPLE, CPU]
    chosen.add_session_config_entry(f"ep.{EXAMPLE.lower()}.mode", "compile")
    compiler = lissom.ModelCompiler(chosen, WHOLE.SerializeToString(), embed_compiled_data_into_model=True)
    assert b"EPContext" in compiler.compile_to_bytes()


def test_a_device_tells_its_memory_and_gives_a_stream(example):
    device, session = lissom.get_ep_devices()[-1], place(WHOLE)
    memory, stream = device.memory_info(lissom.OrtDeviceMemoryType.DEFAULT), device.create_sync_stream()
    assert session.get_input_memory_infos() == session.get_output_memory_infos() == [memory]
    assert session.get_input_epdevices() == [device] and stream.get_handle() != 0
    value = lissom.OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32, memory_info=memory)
    lissom.copy_tensors([lissom.OrtValue.ortvalue_from_numpy(X["x"])], [value], stream)
    assert value.device_name() == "example"
    assert_same(session.run(None, {"x": value}), reference(WHOLE, X))


def test_an_output_on_a_device_is_rewritten(example):
    session = place(WHOLE)
    binding = session.io_binding()
    binding.bind_output("y", "ExampleExecutionProvider")
    held = []
    for feeds in ({"x": X["x"] + 1}, X):
        binding.bind_cpu_input("x", feeds["x"])
        session.run_with_iobinding(binding)
        held += binding.get_outputs()
    assert_same([value.numpy() for value in held], list(reference(WHOLE, X)) * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_installed_packages_are_loaded_when_asked_for_and_available_if_they_load(library, tmp_path):
    for name, answer in (
        ("onnxruntime_ep_sample", "__path__[0] + '/plugin.so'"),
        ("onnxruntime_ep_broken", "1 / 0"),
        ("onnxruntime_ep_unloadable", "__file__"),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        provider = name.rpartition("_")[2].title()
        (tmp_path / name / "__init__.py").write_text(
            f"def get_ep_names(): return ['{provider}']\ndef get_library_path(): return {answer}\n"
        )
    shutil.copy(library, tmp_path / "onnxruntime_ep_sample" / "plugin.so")
    (tmp_path / "model.onnx").write_bytes(WHOLE.SerializeToString())
    program = f"""
import sys; sys.path.append({str(tmp_path)!r})
import lissom
is_loaded = lambda: "plugin.so" in open("/proc/self/maps").read()
lissom.InferenceSession({str(tmp_path / "model.onnx")!r})
print("Sample" in lissom.get_all_providers(), is_loaded())
session = lissom.InferenceSession({str(tmp_path / "model.onnx")!r}, providers=["Broken", "Sample", "cpu"])
print(session.get_providers(), is_loaded())
print([name for name in lissom.get_available_providers() if not name.endswith("Provider")])
"""
    done = python("-c", program)
    assert done.stdout.splitlines() == ["True False", f"['Sample', '{CPU}'] True", "['Sample']"], done.stderr
    assert "onnxruntime_ep_broken is broken" in done.stderr


def test_only_installed_packages_outside_the_working_directory_are_imported(tmp_path):
    def write(folder, name, installed):
        (tmp_path / folder / name).mkdir(parents=True)
        (tmp_path / folder / name / "__init__.py").write_text(f"print('{folder}', '{name}')")
        if installed:
            (tmp_path / folder / f"{name}-1.0.dist-info").mkdir()

    for name in ("onnxruntime_ep_notes", "onnxruntime_ep_mlx", "onnxruntime_ep_sample"):
        write("work", name, True)
    write("site", "onnxruntime_ep_sample", True)
    write("site", "onnxruntime_ep_stray", False)
    program = f"""
import os, sys, lissom
os.chdir({str(tmp_path / "work")!r})
sys.path[:0] = "", os.getcwd(), {str(tmp_path / "site")!r}
assert "MLXExecutionProvider" not in lissom.get_available_providers()
"""
    done = python("-c", program)
    assert (done.stdout, done.stderr) == ("site onnxruntime_ep_sample\n", "")


def auto(*named):
    return lissom.InferenceSession(WHOLE.SerializeToString(), providers=["auto", *named])


def test_auto_keeps_the_cpu_over_a_slow_device_and_says_why(example):
    session = auto((EXAMPLE, {"latency_us": 20000}))
    assert session.placement().choice is None
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {})
    with pytest.warns(UserWarning, match=f"auto chose the CPU: .*{EXAMPLE} takes .* times as long"):
        assert_same(session.run(None, X), reference(WHOLE, X))
    with warnings.catch_warnings(action="error"):
        session.run(None, X)
    choice = session.placement().choice
    assert session.get_providers() == [CPU] and [trial.provider for trial in choice.trials] == [CPU, EXAMPLE]


@pytest.fixture
def fast_device(example, monkeypatch, recwarn):
    monkeypatch.setattr(
        autotuning, "_best_time", lambda session, *_: 1.0 if session.placement()["parts"] else 2.0
    )


@pytest.mark.parametrize(
    ("failure", "problem"),
    [("", ""), ("answer", "differs from the CPU's"), ("start", "failed to start"), ("run", "failed to run")],
)
def test_auto_takes_a_fast_device_only_if_it_is_right(fast_device, failure, problem):
    session = auto((EXAMPLE, {"fail": failure}))
    assert_same(session.run(None, X), reference(WHOLE, X))
    choice = session.placement().choice
    assert session.get_providers()[0] == choice.provider == (CPU if failure else EXAMPLE)
    assert problem in choice.trials[1].problem and problem in choice.reason


def chosen(graph, feeds, drift, **own):
    providers = [("auto", own), (EXAMPLE, {"drift": drift})]
    session = lissom.InferenceSession(graph.SerializeToString(), options(), providers)
    session.run(None, feeds)
    return session.placement().choice


@pytest.mark.parametrize("feeds", [X, {"x": X["x"] * 0}], ids=["real", "zeros"])
@pytest.mark.parametrize(("drift", "winner"), [(1e-5, EXAMPLE), (0.002, CPU), (0.04, CPU)])
def test_auto_admits_only_rounding(fast_device, feeds, drift, winner):
    assert chosen(WHOLE, feeds, drift).provider == winner
    assert chosen(WHOLE, feeds, drift, tolerance=0.1).provider == EXAMPLE


def test_auto_admits_half_precision_in_a_model_that_has_it(fast_device):
    graph = model("(float[2,4] x) => (float16[2,4] y) { a = Relu(x)  y = Cast<to=10>(a) }")
    assert [chosen(graph, X, drift).provider for drift in (0.005, 0.02)] == [EXAMPLE, CPU]


@pytest.mark.parametrize(
    ("spread", "drift", "admitted"), [(0.002, 0.004, True), (0.002, 0.008, False), (0.04, 0.04, False)]
)
def test_the_models_own_rounding_widens_the_limit(example, spread, drift, admitted):
    as_spelt, candidate = (place(WHOLE, drift=each)._sess.engine for each in (spread, drift))
    accuracy = AccuracyCheck(load(WHOLE)._sess.engine, lambda: as_spelt, X, None)
    assert (not accuracy.objection(candidate)) == admitted


def test_auto_holds_labels_to_equality_and_cannot_check_random_answers(fast_device):
    labels = model("(float[2] x) => (int64[2] y) { a = Relu(x)  y = Cast<to=7>(a) }")
    assert "1 unequal" in chosen(labels, {"x": np.float32([1, 1e5])}, 1e-4).reason
    noisy = model("(float[2,4] x) => (float[2,4] y) { a = Relu(x)  n = RandomNormalLike(x)  y = Add(a, n) }")
    assert "cannot be checked" in chosen(noisy, X, 0.5).reason
    assert chosen(noisy, X, 0, tolerance="inf").provider == EXAMPLE
    with pytest.raises(ValueError, match="no option 'tolerence'"):
        chosen(noisy, X, 0, tolerence=1)


def test_auto_tries_all_that_is_there(example, recwarn):
    session = auto()
    session.run(None, X)
    assert (EXAMPLE, "Example GPU") in [
        (trial.provider, trial.device) for trial in session.placement().choice.trials
    ]


def test_devices(example, command, monkeypatch, tmp_path):
    (tmp_path / "stray.so").write_text("This is no library, whatever its name may say about it. " * 4)
    monkeypatch.setenv("LISSOM_PROVIDER_PATH", str(tmp_path / "stray.so"))
    shown = command("lissom devices --all")
    assert f"(in use: {lissom.instruction_set()})" in shown and "plugin-ep-cuda" in shown
    assert f"{EXAMPLE} 1.0.0: usable" in shown and "device 0: Example GPU, with its own memory" in shown
    assert "stray.so: UNUSABLE" in shown and "cannot load the library" in shown
    plugins = {
        plugin["provider"]: plugin for plugin in json.loads(command("lissom devices --json"))["plugins"]
    }
    assert plugins[EXAMPLE]["devices"] == [{"hardware": "Example GPU", "has_own_memory": True, "problem": ""}]


def test_explain(example, command, tmp_path):
    (tmp_path / "model.onnx").write_bytes(DETOUR.SerializeToString())
    line = f"lissom explain {tmp_path}/model.onnx -p {EXAMPLE} --config lissom.keep_small_parts=1 --seconds 0"
    shown = " ".join(command(line).split())
    assert (
        f"3 nodes in 2 parts on {EXAMPLE}, and 1 on the CPU" in shown
        and "4 transfers in each run 128 B" in shown
    )
    assert "Sigmoid 1 it has no kernel for the operator s" in shown and "than on the CPU alone" in shown
    report = json.loads(command(f"{line} --option mode=compile --json"))
    assert [(part["compiled"], part["bytes_in"], part["bytes_out"]) for part in report["parts"]] == [
        (True, 32, 64),
        (True, 64, 32),
    ]
    assert report["declined"] == [
        {"op": "Sigmoid", "reason": "its compiler declined the node", "nodes": ["s"]}
    ]
    assert report["outputs"][0]["relative_error"] < 1e-6 and report["cpu_timing"]["run"] > 0
    assert "plugin-ep-cuda" in command(f"lissom explain {tmp_path}/model.onnx --provider cuda", status=1)
    assert "KEY=VALUE" in command(f"{line} --option mode", status=1)
    assert f"on {EXAMPLE}" in command(
        f"lissom run {lissom.datasets.get_example('mul_1.onnx')} --provider {EXAMPLE}"
    )


def test_the_manual_has_a_row_for_each_provider():
    rows = [line for line in Path(ROOT, "docs/providers.md").read_text().splitlines() if line.startswith("|")]
    known = {status.name for status in lissom.providers.survey() if not status.library}
    assert len(known) > 10 and [name for name in known if not any(f"`{name}`" in row for row in rows)] == []
