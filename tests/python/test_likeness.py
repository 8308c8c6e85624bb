"""Small habits of ONNX Runtime's package that its clients rely on. Each test also runs on it."""

import json
import os
import tempfile
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from support import assert_same, model, random

NEGATION = model("named (float[2] x) => (float[2] y) { y = Neg(x) }", 21)
X = np.float32([1, 2])


@pytest.fixture(params=[lissom, onnxruntime], ids=["lissom", "oracle"])
def ort(request):
    return request.param


def load(ort, graph=NEGATION, options=None):
    return ort.InferenceSession(graph.SerializeToString(), options)


def test_objects_that_are_no_text_become_their_text(ort):
    session = load(ort, model("(string[N] x) => (string[N] y) { y = Identity(x) }", 21))
    column = ["a", np.nan, None, 1, 2.5]
    for given in (np.array(column, object), column):
        assert session.run(None, {"x": given})[0].tolist() == ["a", "nan", "None", "1", "2.5"]


def test_numbers_that_options_take(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads = -1
    options.log_severity_level = run_options.log_severity_level = np.int64(3)
    assert_same(load(ort, options=options).run(None, {"x": X}, run_options), [-X])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_model_from_a_pipe(ort, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[NEGATION.SerializeToString()], daemon=True).start()
    assert_same(ort.InferenceSession(pipe).run(None, {"x": X}), [-X])


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("(float[2] x) => (float[2] y) { y = other.Nonesuch(x) }", "Fail"),
        ("(float[2] x) => (float[2] y) { y = Nonesuch(x) }", "InvalidGraph"),
        (
            "(map(int32, float[]) x) => (float[1,1] y)"
            "{ y = ai.onnx.ml.DictVectorizer<int64_vocabulary=[1]>(x) }",
            "InvalidGraph",
        ),
    ],
)
def test_the_class_of_an_error_at_load(ort, text, error):
    graph = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "other": 1]> g' + text
    )
    with pytest.raises(getattr(ort.capi.onnxruntime_pybind11_state, error)):
        load(ort, graph)


def test_loading_is_cancelled_while_the_flag_is_set(ort):
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.ModelLoadCanceled, match="MODEL_LOAD_CANCELED"):
        load(ort, options=options)
    options.set_load_cancellation_flag(False)
    assert_same(load(ort, options=options).run(None, {"x": X}), [-X])


def test_a_delegate_hears_what_the_oracle_tells_it():
    graph = onnx.ModelProto.FromString(NEGATION.SerializeToString())
    graph.producer_name, graph.doc_string, graph.model_version = "maker", "text", 7
    onnx.helper.set_model_props(graph, {"rate": "16000"})
    heard = []

    def choose(devices, *rest):
        heard.append((devices[0].ep_name, *rest))
        return devices[:1]

    for ort in (lissom, onnxruntime):
        options = ort.SessionOptions()
        options.set_provider_selection_policy_delegate(choose)
        assert options.has_providers() and load(ort, graph, options).get_providers() == [
            "CPUExecutionProvider"
        ]
    assert heard[0] == heard[1]


@pytest.mark.parametrize("delegate", [lambda *_: [], lambda *_: 1 / 0, lambda devices, *_: devices[:1] * 9])
def test_a_bad_delegate(ort, delegate):
    options = ort.SessionOptions()
    options.set_provider_selection_policy_delegate(delegate)
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="selection delegate"):
        load(ort, options=options)


def test_a_trace_has_sizes_and_shapes(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    graph = model("(int64[2] x) => (float[2,3] y) { y = Gather(w, x) }", 21, w=random(5, 3))
    session = load(ort, graph, options)
    session.run(None, {"x": np.int64([4, 1])})
    with open(session.end_profiling()) as trace:
        (gather,) = (event["args"] for event in json.load(trace) if event["cat"] == "Node")
    assert gather["input_type_shape"] == [{"float": [5, 3]}, {"int64": [2]}]
    assert gather["output_type_shape"] == [{"float": [2, 3]}]
    assert [gather[f"{part}_size"] for part in ("activation", "parameter", "output")] == ["16", "60", "24"]


def test_the_cpu_has_no_objection_to_itself_and_no_streams(ort):
    cpu = ort.get_ep_devices()[0]
    details = ort.capi._pybind_state.get_hardware_device_ep_incompatibility_details(cpu.ep_name, cpu.device)
    assert details == {"reasons_bitmask": 0, "notes": None, "error_code": 0}
    with pytest.raises(RuntimeError):
        cpu.create_sync_stream()


def test_an_arenas_settings(ort):
    listed, named = ort.OrtArenaCfg(9, 1, 3, 4), ort.OrtArenaCfg({"max_power_of_two_extend_bytes": 5})
    assert (listed.max_mem, listed.max_dead_bytes_per_chunk, listed.max_power_of_two_extend_bytes) == (
        9,
        4,
        -1,
    )
    assert (named.max_mem, named.arena_extend_strategy, named.max_power_of_two_extend_bytes) == (0, -1, 5)
    with pytest.raises(RuntimeError, match="nonesuch"):
        ort.OrtArenaCfg({"nonesuch": 1})


def test_the_keys_of_a_zipped_map_ascend(ort):
    text = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g
        (float[1,3] x) => (seq(map(string, float[])) y) {
            y = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "c", "a"]>(x)
        }"""
    ((scores,),) = load(ort, onnx.parser.parse_model(text)).run(None, {"x": np.float32([[1, 2, 3]])})
    assert list(scores.items()) == [("a", 3), ("b", 1), ("c", 2)]


def test_a_shape_is_the_callers_own_list(ort):
    session = load(ort)
    session.get_inputs()[0].shape[0] = 7
    session.get_outputs()[0].shape.clear()
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2]


def test_a_session_keeps_its_options(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = load(ort, options=options)
    options.intra_op_num_threads = 2
    assert session.get_session_options().intra_op_num_threads == 1


def test_none_under_an_unknown_name_is_no_input(ort):
    assert_same(load(ort).run(None, {"x": X, "token_type_ids": None}), [-X])


def test_a_list_of_whole_floats_gives_integers(ort):
    session = load(ort, model("(int64[2] x) => (int64[2] y) { y = Neg(x) }", 21))
    assert session.run(None, {"x": [1.0, -2.0]})[0].tolist() == [-1, 2]


def save(ort, path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    load(ort, options=options)


@pytest.mark.skipif(os.name == "nt", reason="opens a temporary file twice")
@pytest.mark.parametrize("suffix", [".onnx", ".ort"])
def test_a_model_is_saved_into_an_open_temporary_file(ort, suffix):
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        save(ort, file.name)
        assert_same(lissom.InferenceSession(file.read()).run(None, {"x": X}), [-X])


@pytest.mark.skipif(os.name == "nt", reason="makes a link")
def test_a_model_is_saved_through_a_link_and_under_the_longest_name(ort, tmp_path):
    target, link = tmp_path / ("n" * 250 + ".onnx"), tmp_path / "link.onnx"
    target.write_text("old")
    link.symlink_to(target)
    save(ort, link)
    assert link.is_symlink() and onnx.load(target).graph.node[0].op_type == "Neg"
    assert sorted(tmp_path.iterdir()) == [link, target]
