"""Providers through the C ABI."""

import ctypes as c
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from lissom.dropin.files import c_library
from ort.abi import INVALID_ARGUMENT, Api, Handle, Size, lissom_api, refused, sizes
from providers.example import CPU, EXAMPLE, copy_of_library, fill_later
from support import assert_same, model, random
from support.commands import python

EP_FAIL = 11
X = random(2, 4)
STEP = model("(float[2,4] x) => (float[2,4] y, float[2,4] z) { y = Add(x, x)  z = Tanh(x) }")


@pytest.fixture(scope="module")
def own_library(tmp_path_factory):
    return copy_of_library(tmp_path_factory.mktemp("c"))


@pytest.fixture(scope="module")
def ort(own_library):
    api = lissom_api()
    api.RegisterExecutionProviderLibrary(api.env, EXAMPLE, own_library)
    yield api
    api.UnregisterExecutionProviderLibrary(api.env, EXAMPLE)


def handles(address, count):
    return list((Handle * count).from_address(address))


@pytest.fixture
def device(ort):
    devices = handles(*ort.GetEpDevices(ort.env, Handle, Size))
    assert c.string_at(ort.EpDevice_EpName(devices[0])).decode() == CPU
    return next(each for each in devices if c.string_at(ort.EpDevice_EpName(each)).decode() == EXAMPLE)


def session_on(ort, device, graph=STEP, **own):
    options = ort.CreateSessionOptions(Handle)
    ort.SessionOptionsAppendExecutionProvider_V2(
        options, ort.env, [device], 1, list(own), list(own.values()), len(own)
    )
    return ort.session(graph, options)


def assignment(ort, session):
    return [
        (
            ort.EpAssignedSubgraph_GetEpName(part, c.c_char_p).decode(),
            [
                ort.EpAssignedNode_GetOperatorType(node, c.c_char_p).decode()
                for node in handles(*ort.EpAssignedSubgraph_GetNodes(part, Handle, Size))
            ],
        )
        for part in handles(*ort.Session_GetEpGraphAssignmentInfo(session, Handle, Size))
    ]


@pytest.mark.parametrize("mode", ["kernels", "compile"])
def test_a_session_on_a_device(ort, device, mode):
    session = session_on(ort, device, mode=mode)
    assert_same(list(map(ort.array, ort.run(session, {"x": X}, ["y", "z"]))), [X + X, np.tanh(X)], 1e-6, 1e-6)
    assert assignment(ort, session) == [(EXAMPLE, ["Add"]), (CPU, ["Tanh"])]
    ort.SetEpDynamicOptions(session, ["fail"], ["run"], 1)
    with refused(EP_FAIL, f"^Run: .*{EXAMPLE} failed to run"):
        ort.run(session, {"x": X}, ["y"])


def test_by_name_and_by_policy(ort):
    names, count = ort.GetAvailableProviders(Handle, c.c_int)
    assert [c.string_at(name).decode() for name in handles(names, count)][-2:] == [EXAMPLE, CPU]
    by_name, by_policy = ort.CreateSessionOptions(Handle), ort.CreateSessionOptions(Handle)
    ort.SessionOptionsAppendExecutionProvider(by_name, EXAMPLE, None, None, 0)
    ort.SessionOptionsSetEpSelectionPolicy(by_policy, 3)
    for options in by_name, by_policy:
        assert assignment(ort, ort.session(STEP, options))[0] == (EXAMPLE, ["Add"])


def test_a_failure_to_start_is_forgiven_if_the_cpu_is_named(ort):
    options = ort.CreateSessionOptions(Handle)
    ort.SessionOptionsAppendExecutionProvider(options, EXAMPLE, ["fail"], ["start"], 1)
    with refused(EP_FAIL, "failed to start"):
        ort.session(STEP, options)
    ort.SessionOptionsAppendExecutionProvider(options, "CPU", None, None, 0)
    assert assignment(ort, ort.session(STEP, options)) == [(CPU, ["Add", "Tanh"])]


def test_older_calls_name_the_remedy_unless_under_exec(ort, monkeypatch):
    options, cuda = ort.CreateSessionOptions(Handle), ort.CreateCUDAProviderOptions(Handle)
    ort.UpdateCUDAProviderOptions(cuda, ["device_id"], ["0"], 1)
    assert ort.take_text(ort.GetCUDAProviderOptionsAsString(cuda, ort.allocator, Handle)) == "device_id=0"
    with refused(EP_FAIL, "CUDAExecutionProvider is not installed.*plugin-ep-cuda"):
        ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda)
    with refused(EP_FAIL, "pip install onnxruntime-ep-nv-tensorrt-rtx"):
        ort.SessionOptionsAppendExecutionProvider_TensorRT(options, c.create_string_buffer(256))
    monkeypatch.setenv("LISSOM_PROVIDER_FALLBACK", "1")
    ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda)
    assert assignment(ort, ort.session(STEP, options)) == [(CPU, ["Add", "Tanh"])]


def test_exec_sets_that(tmp_path):
    command = "-m", "lissom", "exec", "--", "printenv", "LISSOM_PROVIDER_FALLBACK"
    assert python(*command, XDG_CACHE_HOME=str(tmp_path)).stdout == "1\n"


def test_older_calls_reach_a_plug_in_that_is_installed(ort, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_ep_cuda").mkdir()
    library = shutil.move(
        copy_of_library(tmp_path), tmp_path / "onnxruntime_ep_cuda/libonnxruntime_providers_cuda.so"
    )
    monkeypatch.setenv("LISSOM_PROVIDER_PATH", str(tmp_path))
    options = ort.CreateSessionOptions(Handle)
    try:
        assert not ort.library.OrtSessionOptionsAppendExecutionProvider_CUDA(Handle(options), 0)
        session = ort.session(STEP, options)
        assert assignment(ort, session)[0] == ("CUDAExecutionProvider", ["Add"])
        ort.ReleaseSession(session)
        devices = handles(*ort.GetEpDevices(ort.env, Handle, Size))
        cuda = [each for each in devices if c.string_at(ort.EpDevice_EpName(each)).startswith(b"CUDA")]
        by_device = ort.CreateSessionOptions(Handle)  # a name would be looked up again
        ort.SessionOptionsAppendExecutionProvider_V2(by_device, ort.env, cuda, 1, None, None, 0)
    finally:
        ort.RegisterExecutionProviderLibrary(ort.env, "adopted", library)
        ort.UnregisterExecutionProviderLibrary(ort.env, "adopted")
    with refused(INVALID_ARGUMENT, "has been unregistered"):
        ort.session(STEP, by_device)


def test_the_library_finds_packages_beside_its_own_and_lists_those_that_load(tmp_path):
    for folder in "lissom/lib", "onnxruntime_ep_webgpu", "onnxruntime_ep_cuda":
        (tmp_path / folder).mkdir(parents=True)
    shutil.move(
        copy_of_library(tmp_path), tmp_path / "onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so"
    )
    (tmp_path / "onnxruntime_ep_cuda/libonnxruntime_providers_cuda.so").touch()
    installed = Api(shutil.copy(c_library(), tmp_path / "lissom/lib"))
    names = handles(*installed.GetAvailableProviders(Handle, c.c_int))
    assert [c.string_at(name).decode() for name in names] == ["WebGpuExecutionProvider", CPU]


def test_tensors_and_a_stream_of_the_callers(ort, device):
    memory, session = ort.EpDevice_MemoryInfo(device, 0), session_on(ort, device)
    stream, run_options = ort.CreateSyncStreamForEpDevice(device, None, Handle), ort.CreateRunOptions(Handle)
    ort.RunOptionsSetSyncStream(run_options, stream)
    x = ort.CreateTensorAsOrtValue(ort.CreateAllocator(session, memory, Handle), sizes(2, 4), 2, 1, Handle)
    ort.CopyTensors(ort.env, [ort.tensor(X)], [x], stream, 1)

    binding = ort.CreateIoBinding(session, Handle)
    ort.BindInput(binding, "x", x)
    ort.BindOutputToDevice(binding, "y", memory)
    ort.BindOutput(binding, "z", x)
    ort.RunWithBinding(session, run_options, binding)
    y, z = handles(*ort.GetBoundOutputValues(binding, ort.allocator, Handle, Size))
    assert ort.GetTensorMemoryInfo(y, Handle) == memory and ort.SyncStream_GetHandle(stream)
    on_host = [ort.tensor(X * 0), ort.tensor(X * 0)]
    ort.CopyTensors(ort.env, [y, z], on_host, None, 2)
    assert_same(list(map(ort.array, on_host)), [X + X, np.tanh(X)], 1e-6, 1e-6)
    ort.ReleaseSyncStream(stream)


@pytest.mark.parametrize("own", [{}, {"capture": "1"}])
def test_runs_and_copies_follow_what_the_callers_stream_holds(ort, device, own_library, own):
    session = session_on(ort, device, model("(float[2,4] x) => (float[2,4] y) { y = Add(x, x) }"), **own)
    allocator = ort.CreateAllocator(session, ort.EpDevice_MemoryInfo(device, 0), Handle)
    x = ort.CreateTensorAsOrtValue(allocator, sizes(2, 4), 2, 1, Handle)
    stream, run_options = ort.CreateSyncStreamForEpDevice(device, None, Handle), ort.CreateRunOptions(Handle)
    ort.RunOptionsSetSyncStream(run_options, stream)

    def fill(value):
        fill_later(own_library, ort.GetTensorData(x, Handle), value, ort.SyncStream_GetHandle(stream))

    for value in 1, 2:
        fill(value)
        assert (ort.array(ort.run(session, {"x": x}, ["y"], options=run_options)[0]) == 2 * value).all()
    fill(3)
    ort.CopyTensors(ort.env, [x], [copy := ort.tensor(X)], stream, 1)
    assert (ort.array(copy) == 3).all()
    ort.ReleaseSyncStream(stream)


def test_a_released_graph_is_captured_anew(ort, device):
    session = session_on(
        ort, device, model("(float[N,4] x) => (float[N,4] y) { y = Add(x, x) }"), capture="1"
    )
    ort.run(session, {"x": X}, ["y"])
    with refused(INVALID_ARGUMENT, "another shape"):
        ort.run(session, {"x": X[:1]}, ["y"])
    ort.SessionReleaseCapturedGraph(session, 0)
    assert_same([ort.array(ort.run(session, {"x": X[:1]}, ["y"])[0])], [X[:1] * 2])


def test_a_session_says_where_its_inputs_and_outputs_lie(ort, device):
    graph = model("""(float[2,4] x, int64[1] sizes, float[2] h, float[2] both, float[2] inner, bool c)
      => (float[8] y, float[2] z, float most, float[2] chosen) {
      y = Reshape(x, sizes)  t = Relu(both)  u = Sub(h, both)  z = Sub(t, u)  most = ReduceMax<keepdims=0>(x)
      chosen = If(c) <then_branch = g () => (p) { p = Relu(inner) },
                      else_branch = h () => (q) { q = Mul(inner, inner) }> }""")
    options = ort.CreateSessionOptions(Handle)
    ort.AddSessionConfigEntry(options, "lissom.keep_small_parts", "1")
    ort.SessionOptionsAppendExecutionProvider_V2(options, ort.env, [device], 1, None, None, 0)
    session, memory = ort.session(graph, options), ort.EpDevice_MemoryInfo(device, 0)

    def holds(function, count, wanted):
        function(session, found := (Handle * count)(), count)
        return [int(each == wanted) for each in found]

    assert holds(ort.SessionGetMemoryInfoForInputs, 6, memory) == [1, 0, 0, 0, 1, 0]
    assert holds(ort.SessionGetEpDeviceForInputs, 6, device) == [1, 1, 0, 1, 1, 0]
    assert holds(ort.SessionGetMemoryInfoForOutputs, 4, memory) == [1, 0, 0, 1]
    assert holds(ort.SessionGetEpDeviceForOutputs, 4, device) == [1, 0, 1, 1]


def test_the_example_runs_on_onnx_runtime_too(library, tmp_path):
    """Which shows that Lissom's header describes the same ABI."""
    (tmp_path / "model.onnx").write_bytes(
        model("(float[2] x) => (float[2] y) { t = Relu(x) y = Add(t, x) }", 17).SerializeToString()
    )
    program = f"""
import numpy as np, onnxruntime as ort
ort.register_execution_provider_library("{EXAMPLE}", {library!r})
for mode in "kernels", "compile":
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(ort.get_ep_devices()[-1:], {{"mode": mode}})
    session = ort.InferenceSession({str(tmp_path / "model.onnx")!r}, options)
    print(session.run(None, {{"x": np.float32([-1, 2])}})[0])
"""
    done = python("-c", program)
    assert done.stdout == "[-1.  4.]\n" * 2, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads GNU's std::string")
def test_a_memory_info_starts_as_onnxruntimes_does_since_plug_ins_copy_it(ort):
    def layout(api):
        info = api.CreateMemoryInfo_V2("Some_Buffer", 1, 0x1234, 3, 0, 0, 1, Handle)
        name, size, *fields = struct.unpack("PN16xiibbhI", c.string_at(info, struct.calcsize("PN16xiibbhI")))
        return c.string_at(name, size), fields

    oracle = Api(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")))
    assert layout(ort) == layout(oracle) == (b"Some_Buffer", [0, 1, 1, 0, 3, 0x1234])
