"""What only the C ABI has of sessions. The folder behaviour/ tests what it shares with Python."""

import ctypes as c
import json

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
        ({"x": None}, ["y"], r"inputs\[0\] is null"),
        ({"x": X.astype(np.int32)}, ["y"], "has type int32"),
        ({"x": X.T}, ["y"], "size 2 on axis 1"),
    ],
)
def test_bad_runs(ort, session, feeds, names, match):
    with refused(INVALID_ARGUMENT, match):
        ort.run(session, feeds, names)


def test_the_codes_for_a_missing_input_and_an_absent_provider(ort, session):
    with refused(FAIL, "'x' is missing"):
        ort.run(session, {}, ["y"])
    with refused(INVALID_ARGUMENT, "no provider 'Nonesuch'"):
        ort.SessionOptionsAppendExecutionProvider(ort.CreateSessionOptions(Handle), "Nonesuch", None, None, 0)


def test_outputs_come_from_an_arena(ort, session):
    (y,) = ort.run(session, {"x": X}, ["y"])
    arena = ort.CreateCpuMemoryInfo(1, 0, Handle)
    assert ort.CompareMemoryInfo(ort.GetTensorMemoryInfo(y, Handle), arena, c.c_int) == 0


def test_the_names_of_bound_outputs(ort, session):
    binding = ort.CreateIoBinding(session, Handle)
    for name in "zy":
        ort.BindOutputToDevice(binding, name, ort.cpu)
    names, lengths, count = ort.GetBoundOutputNames(binding, ort.allocator, Handle, Handle, Size)
    assert (c.string_at(names, 2), c.cast(lengths, c.POINTER(Size))[:count]) == (b"zy", [1, 1])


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


def test_a_session_outlives_its_file(ort, tmp_path):
    path, w = tmp_path / "model.onnx", np.arange(8192, dtype=np.float32)
    onnx.save(model("(float[8192] x) => (float[8192] y) { y = Add(x, w) }", w=w), path)
    session = ort.CreateSession(ort.env, path, None, Handle)
    path.write_bytes(bytes(path.stat().st_size))
    assert_same(ort.array(*ort.run(session, {"x": w}, ["y"])), 2 * w)


def test_the_trace_of_one_run(ort, options, tmp_path):
    ort.EnableProfiling(options, tmp_path / "session")
    run_options = ort.CreateRunOptions(Handle)
    ort.RunOptionsEnableProfiling(run_options, tmp_path / "run")
    session = ort.session(scaling(), options)
    ort.run(session, {"x": X}, ["y"])
    ort.run(session, {"x": X}, ["y"], options=run_options)
    path = ort.take_text(ort.SessionEndProfiling(session, ort.allocator, Handle))
    assert ort.SessionGetProfilingStartTimeNs(session, c.c_uint64) > 0
    for trace, runs in [(tmp_path / path, 2), (*tmp_path.glob("run_*.json"), 1)]:
        assert [event["name"] for event in json.loads(trace.read_text())].count("model_run") == runs


def test_an_adapter_from_memory(ort, tmp_path):
    session = ort.session(model("(float[N,3] x, float[3] w) => (float[N,3] y) { y = Mul(x, w) }", w=W))
    content = write_adapter(tmp_path / "a.onnx_adapter", w=W * 2).read_bytes()
    run_options = ort.CreateRunOptions(Handle)
    adapter = ort.CreateLoraAdapterFromArray(content, len(content), None, Handle)
    ort.RunOptionsAddActiveLoraAdapter(run_options, adapter)
    ort.ReleaseLoraAdapter(adapter)
    assert_same(ort.array(*ort.run(session, {"x": X}, ["y"], options=run_options)), X * W * 2)
    with refused(INVALID_ARGUMENT, "no LoRA adapter"):
        ort.CreateLoraAdapterFromArray(b"12345678", 8, None, Handle)
    with refused(INVALID_PROTOBUF, "CreateLoraAdapterFromArray"):
        ort.CreateLoraAdapterFromArray(content, len(content) // 2, None, Handle)
