"""The options of a session, and logging."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from ort.abi import INVALID_GRAPH, NO_SUCH_FILE
from ort.behaviour.front_ends import W, X, model, scaling, with_oracle
from support import assert_same, ramp


def with_external_weights(location, offset=0):
    graph = scaling()
    onnx.external_data_helper.set_external_data(graph.graph.initializer[0], location, offset, W.nbytes)
    graph.graph.initializer[0].ClearField("raw_data")
    return graph


def scaled(session):
    return session.run(["y"], {"x": X})[0]


@with_oracle
def test_a_negative_thread_count_means_the_default(ort):
    assert_same(scaled(ort.load(options=ort.options(intra_op_num_threads=-1))), X * W)


def test_an_unknown_optimisation_level(ort):
    with ort.refuses("0, 1, 2, 3 or 99, not 4"):
        ort.load(options=ort.options(graph_optimization_level=4))


@with_oracle
def test_a_free_dimension_is_fixed_by_its_first_override(ort):
    options = ort.options()
    for size in (5, 6):
        options.add_free_dimension_override_by_name("N", size)
    session = ort.load(options=options)
    assert session.get_inputs()[0].shape == [5, 3]
    with ort.refuses("size 2 on axis 0"):
        scaled(session)


@with_oracle
def test_denotations(ort):
    graph, options = scaling(), ort.options()
    for dim, denotation in zip(graph.graph.input[0].type.tensor_type.shape.dim, "AB", strict=True):
        dim.denotation = denotation
    options.add_free_dimension_override_by_denotation("a", 4)
    assert ort.load(graph, options).get_inputs()[0].shape == [4, 3]
    options.add_free_dimension_override_by_denotation("B", 4)
    with ort.refuses("denoted 'B' cannot be fixed at 4"):
        ort.load(graph, options)


@with_oracle
def test_a_given_initializer_is_read_in_place(ort):
    weights, options = ramp(4096), ort.options()
    value = ort.value(weights)
    options.add_initializer("w", value)
    options.add_initializer("of_another_model", value)
    graph = model("(int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=np.zeros_like(weights))
    session = ort.load(graph, options)
    weights[7] = -1
    assert_same(session.run(["y"], {"i": np.int64([7])}), [np.float32([-1])])


def test_an_external_initializer_is_copied_and_needs_no_file(ort):
    weights, options = W * 3, ort.options()
    options.add_external_initializers(["w"], [ort.value(weights)])
    weights[:] = 0
    assert_same(scaled(ort.load(with_external_weights("absent.bin"), options)), X * W * 3)


def test_the_model_must_have_an_external_initializer(ort):
    graph, options = scaling(), ort.options()
    graph.graph.initializer.append(onnx.numpy_helper.from_array(W, "unused"))
    options.add_external_initializers(["unused"], [ort.value(W)])
    ort.load(graph, options)
    with ort.refuses("'unused', but the model has none"):
        ort.load(scaling(), options)


@with_oracle
def test_nothing_is_given_twice(ort):
    options, value = ort.options(), ort.value(W)
    options.add_initializer("w", value)
    with ort.refuses("initializer 'w' is given twice"):
        options.add_initializer("w", value)
    options.add_external_initializers_from_files_in_memory(["w.bin"], [b"1"], [1])
    with ort.refuses(r"file 'w\.bin' is given twice"):
        options.add_external_initializers_from_files_in_memory(["w.bin"], [b"1"], [1])


def test_external_files_in_memory(ort):
    def load(name, contents):
        options = ort.options()
        options.add_external_initializers_from_files_in_memory([name], [contents], [len(contents)])
        return ort.load(with_external_weights("./weights.bin", 4), options)

    assert_same(scaled(load("weights.bin", b"...." + (W * 2).tobytes())), X * W * 2)
    with ort.refuses(r"weights\.bin' is not among", NO_SUCH_FILE):
        load("weight.bin", W.tobytes())
    with ort.refuses("truncated", INVALID_GRAPH):
        load("weights.bin", W.tobytes())


@with_oracle
def test_the_trace_and_the_saved_model(ort, tmp_path):
    saved = tmp_path / "saved.onnx"
    options = ort.options(
        profile_file_prefix=str(tmp_path / "trace"),
        enable_profiling=True,
        optimized_model_filepath=str(saved),
    )
    session = ort.load(options=options)
    for _ in range(2):
        scaled(session)
    trace = Path(session.end_profiling())
    assert trace.parent == tmp_path and trace.name.startswith("trace_")
    assert [event["name"] for event in json.loads(trace.read_text())].count("model_run") == 2
    assert_same(scaled(ort.InferenceSession(str(saved))), X * W)


@with_oracle
@pytest.mark.parametrize("level", [-2, 5])
def test_a_log_level_is_checked_where_it_is_used(ort, level):
    options, run_options = ort.options(log_severity_level=level), ort.RunOptions()
    run_options.log_severity_level = level
    with ort.refuses(f"0 to 4, not {level}"):
        ort.load(options=options)
    with ort.refuses(f"0 to 4, not {level}"):
        ort.load().run(["y"], {"x": X}, run_options)


@pytest.mark.parametrize(
    ("default", "own", "warns", "informs"),
    [
        (2, -1, True, False),
        (3, -1, False, False),
        (3, 2, True, False),
        (1, 3, False, False),
        (1, -1, True, True),
    ],
)
def test_a_session_has_its_own_log_level_or_the_default(ort, capfd, recwarn, default, own, warns, informs):
    options = ort.options({"lissom.may_skip_providers": "1"}, log_severity_level=own)
    options.add_provider("Absent", {})
    ort.set_default_logger_severity(default)
    try:
        ort.load(options=options)
    finally:
        ort.set_default_logger_severity(2 if ort.name == "python" else 3)
    heard = capfd.readouterr().err + "".join(str(warning.message) for warning in recwarn)
    assert ("Absent" in heard, "loaded a model" in heard) == (warns, informs)
