"""Creating, describing and running sessions, and each option's way to the engine."""

import ctypes as c
import json
import os
import queue
import threading

import numpy as np
import onnx
import pytest
from onnx import helper

from ort.abi import FAIL, INVALID_ARGUMENT, INVALID_PROTOBUF, NO_SUCH_FILE, Handle, Size, refused
from support import assert_same, model, ramp
from support.adapters import write_adapter

X, W = ramp(2, 3), ramp(3) + 1


def scaling():
    return model("(float[N,3] x) => (float[N,3] y, float[N,3] z) { y = Mul(x, w) z = Neg(x) }", w=W)


@pytest.fixture
def session(ort):
    return ort.session(scaling())


@pytest.fixture
def options(ort):
    return ort.CreateSessionOptions(Handle)


def input_shape(ort, session):
    return ort.shape(ort.CastTypeInfoToTensorInfo(ort.SessionGetInputTypeInfo(session, 0, Handle), Handle))


def test_description(ort):
    described = scaling()
    described.producer_name, described.model_version = "tests", 7
    helper.set_model_props(described, {"rate": "16000"})
    session = ort.session(described)
    assert (ort.SessionGetInputCount(session, Size), ort.SessionGetOutputCount(session, Size)) == (1, 2)
    assert ort.take_text(ort.SessionGetOutputName(session, 1, ort.allocator, Handle)) == "z"
    with refused(FAIL, "index 2 is out of range"):
        ort.SessionGetOutputName(session, 2, ort.allocator, Handle)

    info = ort.CastTypeInfoToTensorInfo(ort.SessionGetInputTypeInfo(session, 0, Handle), Handle)
    names = (c.c_char_p * 2)()
    ort.GetSymbolicDimensions(info, names, 2)
    assert (ort.shape(info), list(names)) == ([-1, 3], [b"N", b""])
    assert ort.GetTensorShapeElementCount(info, c.c_ssize_t) == -1

    metadata = ort.SessionGetModelMetadata(session, Handle)
    ort.ReleaseSession(session)
    assert ort.take_text(ort.ModelMetadataGetProducerName(metadata, ort.allocator, Handle)) == "tests"
    assert ort.ModelMetadataGetVersion(metadata, c.c_int64) == 7
    keys, count = ort.ModelMetadataGetCustomMetadataMapKeys(metadata, ort.allocator, Handle, c.c_int64)
    assert c.cast(keys, c.POINTER(c.c_char_p))[:count] == [b"rate"]
    assert ort.ModelMetadataLookupCustomMetadataMap(metadata, ort.allocator, "rate", c.c_char_p) == b"16000"
    assert ort.ModelMetadataLookupCustomMetadataMap(metadata, ort.allocator, "other", Handle) is None


def test_bad_models(ort, tmp_path):
    with refused(NO_SUCH_FILE, "absent.onnx"):
        ort.CreateSession(ort.env, tmp_path / "absent.onnx", None, Handle)
    with refused(INVALID_PROTOBUF, "cannot load"):
        ort.CreateSessionFromArray(ort.env, b"\xff" * 9, 9, None, Handle)


def test_outputs_come_as_asked_and_outlive_the_session(ort, session):
    outputs = ort.run(session, {"x": X}, ["z", "y", "z"])
    ort.ReleaseSession(session)
    assert_same([ort.array(output) for output in outputs], [-X, X * W, -X])


def test_given_outputs_are_written_in_place(ort, session):
    y = np.zeros_like(X)
    given = ort.view(y)
    assert ort.run(session, {"x": X}, ["y", "z"], [given, None])[0] == given
    assert_same(y, X * W)
    with refused(INVALID_ARGUMENT, r"output 'y' is float\[6\]"):
        ort.run(session, {"x": X}, ["y"], [ort.view(y.ravel())])


@pytest.mark.parametrize(
    ("feeds", "names", "match"),
    [
        ({"u": X}, ["y"], "no input 'u'"),
        ({"x": X}, ["u"], "no output 'u'"),
        ({"x": X}, [], "no output is asked for"),
        ({}, ["y"], "'x' is missing"),
        ({"x": None}, ["y"], r"inputs\[0\] is null"),
        ({"x": X.astype(np.int32)}, ["y"], "has type int32"),
        ({"x": X.T}, ["y"], "size 2 on axis 1"),
    ],
)
def test_bad_runs(ort, session, feeds, names, match):
    with refused(INVALID_ARGUMENT, match):
        ort.run(session, feeds, names)


def test_termination(ort, session):
    run_options = ort.CreateRunOptions(Handle)
    ort.RunOptionsSetTerminate(run_options)
    with refused(FAIL, "cancelled"):
        ort.run(session, {"x": X}, ["y"], options=run_options)
    ort.RunOptionsUnsetTerminate(run_options)
    assert_same(ort.array(*ort.run(session, {"x": X}, ["y"], options=run_options)), X * W)


def test_asynchronous_runs(ort, session):
    done = queue.Queue()
    callback = c.CFUNCTYPE(None, Handle, Handle, Size, Handle)(
        lambda state, _, *rest: done.put((state, *rest))
    )
    outputs = (Handle * 1)()
    ort.RunAsync(session, None, ["u"], [ort.tensor(X)], 1, ["y"], 1, outputs, callback, 1)
    state, count, status = done.get(timeout=60)
    assert (state, count, ort.GetErrorCode(status)) == (1, 0, INVALID_ARGUMENT)

    value = ort.tensor(X)
    ort.RunAsync(session, None, ["x"], [value], 1, ["y"], 1, outputs, callback, 2)
    ort.ReleaseValue(value)
    ort.ReleaseSession(session)
    assert done.get(timeout=60) == (2, 1, None)
    assert_same(ort.array(outputs[0]), X * W)


def test_asynchronous_runs_share_a_few_threads(ort, session):
    done, gate, calls = queue.Queue(), threading.Event(), 4 * os.cpu_count() + 8
    callback = c.CFUNCTYPE(None, Handle, Handle, Size, Handle)(
        lambda _state, _outputs, count, _status: gate.wait() and done.put((threading.get_native_id(), count))
    )
    outputs = [(Handle * 1)() for _ in range(calls)]
    for each in outputs:
        ort.RunAsync(session, None, ["x"], [ort.tensor(X)], 1, ["y"], 1, each, callback, 1)
    gate.set()
    threads, counts = zip(*(done.get(timeout=60) for _ in range(calls)), strict=True)
    assert set(counts) == {1} and len(set(threads)) <= max(os.cpu_count(), 2)
    for each in outputs:
        assert_same(ort.array(each[0]), X * W)


def test_binding(ort, session):
    binding, x, z = ort.CreateIoBinding(session, Handle), X.copy(), np.zeros_like(X)
    ort.BindInput(binding, "x", ort.view(x))
    ort.BindOutput(binding, "z", ort.view(z))
    ort.BindOutputToDevice(binding, "y", ort.cpu)
    results = []
    for _ in range(2):
        ort.RunWithBinding(session, None, binding)
        assert_same(z, -x)
        values, count = ort.GetBoundOutputValues(binding, ort.allocator, Handle, Size)
        results.append(c.cast(values, c.POINTER(Handle))[count - 1])
        x += 1
    assert_same([ort.array(result) for result in results], [X * W, (X + 1) * W])
    names, lengths, count = ort.GetBoundOutputNames(binding, ort.allocator, Handle, Handle, Size)
    assert (c.string_at(names, 2), c.cast(lengths, c.POINTER(Size))[:count]) == (b"zy", [1, 1])
    ort.ClearBoundInputs(binding)
    with refused(INVALID_ARGUMENT, "'x' is missing"):
        ort.RunWithBinding(session, None, binding)


def test_configuration_entries(ort, options):
    ort.AddSessionConfigEntry(options, "key", "value")
    clone = ort.CloneSessionOptions(options, Handle)
    ort.ReleaseSessionOptions(options)
    buffer, room = c.create_string_buffer(6), Size(5)
    with refused(INVALID_ARGUMENT, "room for 5, but 6"):
        ort.GetSessionConfigEntry(clone, "key", buffer, c.byref(room))
    ort.GetSessionConfigEntry(clone, "key", buffer, c.byref(room))
    assert buffer.value == b"value"
    assert c.string_at(ort.GetKeyValue(ort.GetSessionOptionsConfigEntries(clone, Handle), "key")) == b"value"


def test_warnings_go_to_the_callers_logger(ort, options):
    heard = []
    log = c.CFUNCTYPE(None, Handle, c.c_int, *[c.c_char_p] * 4)(lambda *fields: heard.append(fields))
    ort.SetUserLoggingFunction(options, log, 5)
    ort.SetSessionLogId(options, "mine")
    ort.SetSessionLogSeverityLevel(options, 2)
    ort.AddSessionConfigEntry(options, "lissom.may_skip_providers", "1")
    ort.SessionOptionsAppendExecutionProvider(options, "Absent", None, None, 0)
    ort.session(scaling(), options)
    [(state, level, _, log_id, _, message)] = heard
    assert (state, level, log_id) == (5, 2, b"mine") and b"Absent" in message


def test_cancelled_loading(ort, options):
    ort.SessionOptionsSetLoadCancellationFlag(options, True)
    with refused(12, "cancelled"):
        ort.session(scaling(), options)


@pytest.mark.parametrize(("slot", "key"), [("ByName", "N"), ("", "data_batch")])
def test_free_dimensions(ort, options, slot, key):
    denoted = scaling()
    denoted.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    getattr(ort, f"AddFreeDimensionOverride{slot}")(options, key, 2)
    assert input_shape(ort, ort.session(denoted, options)) == [2, 3]


@pytest.mark.parametrize("way", ["shared", "copied", "file"])
def test_given_initializers(ort, options, way):
    external, other = scaling(), W * 3
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "absent.bin")
    external.graph.initializer[0].ClearField("raw_data")
    if way == "shared":
        ort.AddInitializer(options, "w", ort.view(other))
    elif way == "copied":
        ort.AddExternalInitializers(options, ["w"], [ort.view(other)], 1)
    else:
        ort.AddExternalInitializersFromFilesInMemory(options, ["absent.bin"], [other.ctypes.data], [12], 1)
    session = ort.session(external, options)
    if way != "shared":
        other[:] = 0
    assert_same(ort.array(*ort.run(session, {"x": X}, ["y"])), X * W * 3)


def test_only_a_shared_initializer_may_be_one_that_the_model_lacks(ort, options):
    ort.AddInitializer(options, "other", ort.view(W))
    ort.session(scaling(), options)
    ort.AddExternalInitializers(options, ["misspelt"], [ort.view(W)], 1)
    with refused(INVALID_ARGUMENT, "'misspelt', but the model has none"):
        ort.session(scaling(), options)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lissom.copy_file", "1", "no configuration entry 'lissom.copy_file'"),
        ("lissom.copy_files", "yes", "must be 0 or 1"),
        ("session.save_model_format", "ORT", "only as ONNX"),
    ],
)
def test_bad_entries(ort, options, tmp_path, key, value, message):
    ort.SetOptimizedModelFilePath(options, tmp_path / "saved.bin")
    ort.AddSessionConfigEntry(options, key, value)
    with refused(INVALID_ARGUMENT, message):
        ort.session(scaling(), options)
    assert not any(tmp_path.iterdir())


def test_a_session_outlives_its_file(ort, tmp_path):
    path, w = tmp_path / "model.onnx", np.arange(8192, dtype=np.float32)
    onnx.save(model("(float[8192] x) => (float[8192] y) { y = Add(x, w) }", w=w), path)
    session = ort.CreateSession(ort.env, path, None, Handle)
    path.write_bytes(bytes(path.stat().st_size))
    assert_same(ort.array(*ort.run(session, {"x": w}, ["y"])), 2 * w)


def test_traces_and_the_saved_model(ort, options, tmp_path):
    ort.EnableProfiling(options, tmp_path / "session")
    ort.SetOptimizedModelFilePath(options, tmp_path / "saved.onnx")
    run_options = ort.CreateRunOptions(Handle)
    ort.RunOptionsEnableProfiling(run_options, tmp_path / "run")
    session = ort.session(scaling(), options)
    ort.run(session, {"x": X}, ["y"])
    ort.run(session, {"x": X}, ["y"], options=run_options)
    path = ort.take_text(ort.SessionEndProfiling(session, ort.allocator, Handle))
    assert ort.SessionGetProfilingStartTimeNs(session, c.c_uint64) > 0
    for trace, runs in [(tmp_path / path, 2), (*tmp_path.glob("run_*.json"), 1)]:
        assert [event["name"] for event in json.loads(trace.read_text())].count("model_run") == runs
    saved = ort.CreateSession(ort.env, tmp_path / "saved.onnx", None, Handle)
    assert_same(ort.array(*ort.run(saved, {"x": X}, ["y"])), X * W)


def test_adapters(ort, tmp_path):
    session = ort.session(model("(float[N,3] x, float[3] w) => (float[N,3] y) { y = Mul(x, w) }", w=W))
    content = write_adapter(tmp_path / "a.onnx_adapter", w=W * 2).read_bytes()
    run_options = ort.CreateRunOptions(Handle)
    adapter = ort.CreateLoraAdapterFromArray(content, len(content), None, Handle)
    ort.RunOptionsAddActiveLoraAdapter(run_options, adapter)
    ort.ReleaseLoraAdapter(adapter)
    assert_same(ort.array(*ort.run(session, {"x": X}, ["y"], options=run_options)), X * W * 2)
    assert_same(ort.array(*ort.run(session, {"x": X}, ["y"])), X * W)
    with refused(INVALID_ARGUMENT, "no LoRA adapter"):
        ort.CreateLoraAdapterFromArray(b"12345678", 8, None, Handle)
    with refused(INVALID_PROTOBUF, "CreateLoraAdapterFromArray"):
        ort.CreateLoraAdapterFromArray(content, len(content) // 2, None, Handle)


@pytest.mark.parametrize("value", ["0", "1"])
def test_subnormal_numbers_are_flushed_on_request(ort, options, value):
    ort.AddSessionConfigEntry(options, "session.set_denormal_as_zero", value)
    session = ort.session(scaling(), options)
    (y,) = ort.run(session, {"x": np.full((1, 3), 1e-39, np.float32)}, ["y"])
    assert ort.array(y).any() == (value == "0")
