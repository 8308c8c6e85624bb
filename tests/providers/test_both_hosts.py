"""The example plug-in behaves alike under Lissom and under ONNX Runtime. Each host gets a process."""

import os
from pathlib import Path

import onnxruntime
import pytest

from lissom.dropin.files import c_library
from providers.example import copy_of_library
from support.commands import PACKAGES, python

RUN = """
import importlib, sys
import numpy as np, onnx
host, library = sys.argv[1:]
ort = importlib.import_module(host)
ort.register_execution_provider_library("Example", library)
options = ort.SessionOptions()
options.add_session_config_entry("lissom.keep_small_parts", "1")
devices = [device for device in ort.get_ep_devices() if device.ep_name == "Example"]
options.add_provider_for_devices(devices, {})
text = "g (float[2] x) => (float[2] y) { a = Add(x, x)  b = Floor(a)  y = Mul(b, b) }"
graph = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
session = ort.InferenceSession(graph.SerializeToString(), options)
print(session.get_providers()[0], *session.run(None, {"x": np.float32([0.75, 1.5])})[0])
"""

RESTART = """
import sys
from ort.abi import Api, Handle, Size
api = Api(sys.argv[1])
for _ in range(3):
    before = api.GetEpDevices(api.env, Handle, Size)[1]
    api.RegisterExecutionProviderLibrary(api.env, "Example", sys.argv[2])
    print(api.GetEpDevices(api.env, Handle, Size)[1] - before)
    api.ReleaseEnv(api.env)
    api.env = api.CreateEnv(3, "again", Handle)
"""


@pytest.mark.parametrize("host", ["lissom", "onnxruntime"])
def test_a_node_on_the_cpu_between_two_on_the_device(host, tmp_path):
    done = python("-c", RUN, host, copy_of_library(tmp_path))
    assert done.stdout.split() == ["Example", "1.0", "9.0"], done.stderr


@pytest.mark.parametrize("host", ["lissom", "onnxruntime"])
def test_registrations_end_with_the_environment(host, tmp_path):
    oracle = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    library = c_library() if host == "lissom" else oracle
    paths = os.pathsep.join(map(str, [PACKAGES, Path(__file__).parents[1]]))
    done = python("-c", RESTART, library, copy_of_library(tmp_path), PYTHONPATH=paths)
    assert done.stdout.split() == ["1"] * 3, done.stderr
