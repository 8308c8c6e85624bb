"""The vendors' own plug-ins on real models: make test-providers. WebGPU needs no GPU, unless GPU=1.

The GPU kit runs the tests that have "webgpu" in their names, with the models and packages that it carries.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench import plugins
from bench.cache import ROOT
from bench.corpus import CASES
from support.commands import PACKAGES

pytestmark = pytest.mark.provider

GRAPHS = Path(__file__).with_name("run_graphs.py")
OPENVINO, WEBGPU, QNN, CPU = (f"{name}ExecutionProvider" for name in ("OpenVINO", "WebGpu", "QNN", "CPU"))
ON_GPU = os.environ.get("LISSOM_TEST_GPU") == "1"


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Runs Python in a process of its own, which has the plug-ins, and returns the JSON that it prints."""
    folder = tmp_path_factory.mktemp("published")
    variables = os.environ | ({} if ON_GPU else plugins.software_vulkan()) | plugins.OPENVINO_ON_ANY_CPU
    variables["PYTHONPATH"] = os.pathsep.join(map(str, (PACKAGES, ROOT, ROOT / "tests", plugins.packages())))

    @functools.cache
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], env=variables, cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout[done.stdout.index("{") :])

    return run


@pytest.fixture(scope="module")
def run(call):
    def run_case(case, provider, engine="lissom"):
        CASES[case].build()
        result = call(Path(__file__).with_name("run_case.py"), engine, case, provider)
        print(engine, case, provider, result)
        assert not result.get("has_onnxruntime") and not result.get("fault")
        return result

    return run_case


@pytest.mark.parametrize("case", ["minilm-16", "mobilenet-v2", "ocr-read"])
def test_openvino_compiles_the_whole_model(run, case):
    result = run(case, OPENVINO)
    assert result["providers"] == [OPENVINO, CPU] and result["parts"] == 1 and not result["on_cpu"]


@pytest.mark.parametrize("case", ["minilm-16", "mobilenet-v2", "ocr-read"])
def test_webgpu_runs_all_but_the_shapes(run, case):
    result = run(case, WEBGPU)
    assert result["providers"] == [WEBGPU, CPU] and not result["warnings"]
    assert set(result["on_cpu"]) <= {
        "Cast",
        "Concat",
        "Gather",
        "Reshape",
        "Shape",
        "Slice",
        "Squeeze",
        "Unsqueeze",
    }
    assert result["transfers"] == (5 if case == "minilm-16" else 2)
    assert result["domains"] == ([] if case == "minilm-16" else ["com.ms.internal.nhwc"])


def test_qnn_takes_channels_last(run):
    result = run("mobilenet-v2", QNN)
    assert result["providers"] == [QNN, CPU] and result["parts"] == 1 and not result["on_cpu"]
    assert result["domains"] == ["com.ms.internal.nhwc"] and result["placed"]["Transpose"] == 2


@pytest.mark.parametrize("mode", ["embedded", "external"])
@pytest.mark.parametrize("provider", [OPENVINO, QNN])
def test_a_compiled_model_runs_without_compiling(call, provider, mode):
    CASES["mobilenet-v2"].build()
    script = Path(__file__).with_name("run_compiled.py")
    saved, loaded = (call(script, step, "mobilenet-v2", provider, mode) for step in ("save", "load"))
    assert saved == {"nodes": {"EPContext": 1}, "files": 1 if mode == "embedded" else 2}
    assert not loaded["fault"] and loaded["placed"] == {"EPContext": 1}


def test_an_int8_model_is_split_between_webgpu_and_the_cpu(run):
    result = run("minilm-int8", WEBGPU)
    assert result["on_cpu"]["MatMulInteger"] == 36 and "MatMulInteger" not in result["placed"]
    assert result["placed"]["MatMul"] == 12 and result["placed"]["Softmax"] == 6 and result["parts"] >= 6


def test_webgpu_gets_no_more_nodes_or_transfers_than_in_onnx_runtime(run):
    ours, theirs = run("minilm-16", WEBGPU), run("minilm-16", WEBGPU, "onnxruntime")
    assert sum(ours["placed"].values()) <= sum(theirs["placed"].values())
    assert ours["transfers"] <= theirs["transfers"]


@pytest.mark.skipif(ON_GPU, reason="a GPU may be faster")
def test_auto_prefers_the_cpu_to_software_vulkan(run):
    result = run("minilm-16", f"auto,{WEBGPU}")
    (warning,) = result["warnings"]
    assert result["providers"] == [CPU] and f"{WEBGPU} takes" in warning and "times as long" in warning


def test_openvino_compiles_branches_whole(run):
    result = run("silero-vad", OPENVINO)
    assert result["placed"]["If"] and not result["on_cpu"]


def test_webgpu_runs_inside_branches(run):
    result = run("silero-vad", WEBGPU)
    assert result["placed"]["Conv"] and result["on_cpu"]["If"]


def test_channels_last_flows_through_other_operators_on_webgpu(call):
    result = call(GRAPHS, "layouts")
    assert not result["on_cpu"] and result["placed"]["Transpose"] <= 4


def test_qnn_sees_whole_quantised_units(call):
    result = call(GRAPHS, "quantized")
    assert not result["on_cpu"] and result["placed"]["Transpose"] == 2


def test_a_state_stays_on_webgpu(call):
    assert call(GRAPHS, "carried")["transfers"] == []


def test_webgpu_appends_to_a_cache_in_place(call):
    result = call(GRAPHS, "cached")
    assert result["placed"] == {"GroupQueryAttention": 1} and result["transfers"] == ["y"]


def test_webgpu_replays_captured_graphs(call):
    assert call(GRAPHS, "captured")["placed"]["MatMul"] == 2


@pytest.mark.parametrize("name", [OPENVINO, WEBGPU, QNN])
def test_devices_starts_each(call, name):
    found = {plugin["provider"]: plugin for plugin in call("-m", "lissom", "devices", "--json")["plugins"]}
    assert {device["problem"] for device in found[name]["devices"]} == {""}
