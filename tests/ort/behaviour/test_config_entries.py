"""Configuration entries: the table of all keys, and what the honoured and the refused ones do."""

import ctypes as c
import fnmatch
import re

import numpy as np
import onnx
import pytest

from ort.abi import ROOT
from ort.behaviour.front_ends import ORACLE_LIBRARY, W, X, model, with_oracle
from support import assert_same, random

ROWS = re.findall(r'^(\w+)\("([^"]+)"', (ROOT / "src/ort/core/config_entries.def").read_text(), re.M)

# A value that is refused, and one that is not.
REFUSED = {
    "session.collect_node_memory_stats_to_file": ("stats.csv", ""),
    "session.enable_moe_expert_counting": ("1", "0"),
    "session.enable_moe_expert_statistics": ("1", "0"),
    "session.layer_assignment_settings": ("gpu(layer1)", ""),
    "session.name_based_layer_assignment": ("gpu(layer1)", ""),
    "session.resource_cuda_partitioning_settings": ("1024,", ""),
}


def keys_marked(*forms):
    return {key for form, key in ROWS if form in forms}


def test_the_table_has_each_key_of_onnx_runtime_once():
    """Its package has no headers, but its library holds the keys that it reads."""
    library = ORACLE_LIBRARY.read_bytes()
    found = re.findall(rb"\0((?:session|optimization|ep|mlas|memory)\.[a-z0-9_.]+[a-z0-9])(?=\0)", library)
    keys, listed = {key.decode() for key in found}, [key for _, key in ROWS]
    assert len(keys) > 100 and len(set(listed)) == len(listed)
    assert [key for key in sorted(keys) if not any(fnmatch.fnmatchcase(key, row) for row in listed)] == []
    # The compiler cuts some literals into pieces of 16 bytes.
    acted_on = keys_marked("HONOURED", "HONOURED_IN_C", "RUN_HONOURED", "REFUSED")
    unseen = {key for key in acted_on - keys if key[:16].encode() not in library}
    assert unseen == {key for key in listed if key.startswith("lissom.")}


def test_the_manual_lists_what_is_honoured_and_what_is_refused():
    section = (ROOT / "docs/migration.md").read_text().partition("## Configuration entries")[2]
    tables = re.findall(r"(?:^\|.*\n)+", section.partition("\n## ")[0], re.M)
    cells = ["".join(line.split("|")[1] for line in table.splitlines()) for table in tables]
    assert [set(re.findall(r"`([\w.]+)", each)) for each in cells] == [
        keys_marked("HONOURED", "RUN_HONOURED"),
        keys_marked("HONOURED_IN_C"),
        keys_marked("REFUSED"),
    ]


@with_oracle
def test_entries_are_replaced_and_read_back(ort):
    options, run_options = ort.options(), ort.RunOptions()
    for value in ("first", "second"):
        options.add_session_config_entry("an.unknown_key", value)
        run_options.add_run_config_entry("an.unknown_key", value)
    assert options.get_session_config_entry("an.unknown_key") == "second"
    assert run_options.get_run_config_entry("an.unknown_key") == "second"
    assert_same(ort.load(options=options).run(["y"], {"x": X}, run_options), [X * W])
    for add in (options.add_session_config_entry, run_options.add_run_config_entry):
        with ort.refuses("key cannot be empty"):
            add("", "1")


def test_harmless_entries_are_accepted(ort):
    options, run_options = ort.options(dict.fromkeys(keys_marked("HARMLESS"), "1")), ort.RunOptions()
    for key in keys_marked("RUN_HARMLESS"):
        run_options.add_run_config_entry(key, "1")
    assert_same(ort.load(options=options).run(["y"], {"x": X}, run_options), [X * W])


@pytest.mark.parametrize("key", sorted(keys_marked("REFUSED")))
def test_a_refused_entry_fails_unless_it_has_its_default(ort, tmp_path, key):
    def load(value):
        entries = {key: value, "lissom.may_skip_providers": "1"}
        options = ort.options(
            entries, optimized_model_filepath=str(tmp_path / "m.onnx"), log_severity_level=3
        )
        options.add_provider("Absent", {})
        return ort.load(options=options)

    refused, default = REFUSED[key]
    with ort.refuses(re.escape(f"cannot honour {key}={refused}, since it")):
        load(refused)
    assert not any(tmp_path.iterdir())
    assert_same(load(default).run(["y"], {"x": X}), [X * W])


def test_an_entry_is_not_refused_where_it_would_have_no_effect(ort):
    keys = [key for key in REFUSED if re.search("assign|partition|compile", key)]
    options = ort.options({key: REFUSED[key][0] for key in keys})
    assert_same(ort.load(options=options).run(["y"], {"x": X}), [X * W])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (
            "lissom.memory_limits",
            "1G",
            r"no configuration entry 'lissom\.memory_limits'.*, lissom\.memory_limit",
        ),
        ("Lissom.copy_files", "1", "no configuration entry"),
        ("lissom.memory_limit", "1GB", "must be a number of bytes"),
        ("lissom.copy_files", "true", "must be 0 or 1, not 'true'"),
        ("lissom.keep_small_parts", "", "must be 0 or 1"),
        ("lissom.may_skip_providers", "2", "must be 0 or 1"),
    ],
)
def test_a_bad_entry_of_our_own(ort, key, value, message):
    with ort.refuses(message):
        ort.load(options=ort.options({key: value}))


def test_a_run_has_no_entries_of_our_own(ort):
    options = ort.RunOptions()
    options.add_run_config_entry("lissom.memory_limit", "1G")
    with ort.refuses("a run has no configuration entry"):
        ort.load().run(["y"], {"x": X}, options)


@with_oracle
def test_the_folder_of_external_data(ort, tmp_path):
    weights = random(64, 8)
    graph = model("(float[64,8] x) => (float[64,8] y) { y = Add(x, w) }", w=weights)
    onnx.save(graph, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    options = ort.options({"session.model_external_initializers_file_folder_path": str(tmp_path)})
    session = ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    assert_same(session.run(["y"], {"x": weights}), [2 * weights])


@pytest.mark.parametrize("value", ["0", "1"])
def test_subnormal_numbers_are_flushed_on_request(ort, value):
    session = ort.load(options=ort.options({"session.set_denormal_as_zero": value}))
    (y,) = session.run(["y"], {"x": np.full((1, 3), 1e-39, np.float32)})
    assert y.any() == (value == "0")


@with_oracle
def test_only_c_takes_options_spelt_as_entries(ort, tmp_path):
    entries = {
        "session.optimized_model_filepath": str(tmp_path / "saved.onnx"),
        "session.enable_profiling": str(tmp_path / "trace"),
        "session.graph_optimization_level": "DISABLE_ALL",
        "session.intra_op_num_threads": "1",
        "session.execution_mode": "ort_parallel",
        "session.enable_mem_pattern": "false",
    }
    graph = model("(float[3] x) => (float[3] y) { n = Neg(w)  y = Add(x, n) }", w=W)
    options = ort.options(entries)
    trace = ort.load(graph, options).end_profiling()
    if ort.name.endswith("python"):
        assert not trace and not any(tmp_path.iterdir())
        return
    assert trace.startswith(entries["session.enable_profiling"])
    assert [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node] == ["Neg", "Add"]
    assert options.api.GetSessionExecutionMode(options.handle, c.c_int) == 1
    assert options.api.GetMemPatternEnabled(options.handle, c.c_int) == 0
    for key in ("session.execution_mode", "session.graph_optimization_level", "session.intra_op_num_threads"):
        with ort.refuses(f"{key} must be .*, not '1x'"):
            options.add_session_config_entry(key, "1x")
