"""The library as a file, and what holds for every slot."""

import ctypes as c
import itertools
import os
import re
import subprocess
import sys

import pytest

from lissom.dropin.files import c_library
from ort.abi import (
    FAIL,
    FURTHER_TABLES,
    INVALID_ARGUMENT,
    NOT_IMPLEMENTED,
    ROOT,
    SLOTS,
    Handle,
    compile_c,
    is_pointer,
    read_slots,
    refused,
)
from ort.behaviour.front_ends import front_end
from support import model, ramp

# Clients expect the training table to be null, as it is in ONNX Runtime's usual builds.
TABLE_SLOTS = [slot for slot in SLOTS if slot.result.endswith("Api*") and slot.name != "GetTrainingApi"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="is about ELF files")


def zeros(slot):
    return [None if is_pointer(parameter) else 0 for parameter in slot.parameters]


def test_versions(ort):
    assert ort.version == b"1.32.0"
    assert len(SLOTS) == 428
    assert not ort.get_api(0)
    assert len({c.addressof(ort.get_api(version).contents) for version in range(1, 40)}) == 1


def test_a_newer_client_finds_a_function_in_every_slot(ort):
    for index in (428, 429, 900):
        with refused(NOT_IMPLEMENTED, "later API version"):
            ort.raise_status(c.CFUNCTYPE(Handle)(ort.get_api(40)[index])())


def test_stubs_name_themselves(ort):
    for slot in filter(lambda slot: slot.stub, SLOTS):
        if slot.result == "OrtStatusPtr":
            with refused(NOT_IMPLEMENTED, f"^{slot.name} is not implemented"):
                getattr(ort, slot.name)(*zeros(slot))
        elif slot not in TABLE_SLOTS:
            assert not getattr(ort, slot.name)(*zeros(slot))


@pytest.mark.parametrize("slot", TABLE_SLOTS, ids=lambda slot: slot.name)
def test_no_table_or_function_in_it_is_null(ort, slot):
    """The C# binding copies a table as it starts, and makes a delegate of each function."""
    table = c.cast(getattr(ort, slot.name)(), c.POINTER(Handle))
    assert table and all(table[:64])


@pytest.mark.parametrize("engine", ["c", "oracle-c"])
def test_what_needs_a_special_build_of_onnx_runtime_is_refused(engine):
    api, word = front_end(engine).api, (c.c_uint64 * 8)(32)
    with refused(FAIL, "(?i)opaque"):
        api.CreateOpaqueValue("com.example", "Thing", word, 8, Handle)
    with refused(FAIL, "(?i)opaque"):
        api.GetOpaqueValue("com.example", "Thing", api.tensor(ramp(2)), word, 8)
    with refused(FAIL, "(?i)extensions"):
        api.EnableOrtCustomOps(api.CreateSessionOptions(Handle))
    with refused(NOT_IMPLEMENTED, "(?i)callbacks"):
        api.SetPerSessionThreadPoolCallbacks(api.env, word)


def test_null_pointers_are_refused(ort):
    for slot in itertools.chain(SLOTS[1:], *FURTHER_TABLES.values()):
        needed = [
            i + 1 for i, text in enumerate(slot.parameters) if is_pointer(text) and "NULLABLE" not in text
        ]
        if slot.stub or not needed:
            continue
        if slot.result == "OrtStatusPtr":
            with refused(INVALID_ARGUMENT, f"^{slot.name}: argument {needed[0]} must not be null"):
                getattr(ort, slot.name)(*zeros(slot))
        else:
            assert not getattr(ort, slot.name)(*zeros(slot))


def test_only_training_and_directml_are_stubs_and_the_manual_says_so():
    files = sorted((ROOT / "include/lissom").glob("*.def"))
    stubs = {slot.name for file in files for slot in read_slots(file.name) if slot.stub}
    assert stubs == {"GetTrainingApi", "GetExecutionProviderApi"}
    section = (ROOT / "docs/c-and-cpp.md").read_text().partition("# Not implemented")[2].partition("\n#")[0]
    assert set(re.findall(r"^\| `(\w+)`", section, re.M)) == stubs


def test_old_provider_functions_link(ort):
    for name, code in [("CPU", 0), ("CUDA", 11), ("CoreML", 11), ("Nnapi", 11)]:
        function = getattr(ort.library, f"OrtSessionOptionsAppendExecutionProvider_{name}")
        function.restype = Handle
        assert ort.GetErrorCode(function(Handle(ort.CreateSessionOptions(Handle)), 0)) == code


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@on_linux
def test_only_the_abi_is_exported():
    symbols = output_of("nm", "-D", "--defined-only", "--format=just-symbols", c_library()).split()
    names = {symbol.partition("@")[0] for symbol in symbols}
    others = {name for name in names if not re.fullmatch(r"OrtSessionOptionsAppend\w+|VERS_[\d.]+", name)}
    assert others == {"OrtGetApiBase"}
    assert not any(re.match(r"Ort\w+@@", symbol) for symbol in symbols), "what links it would need a version"
    dynamic = output_of("readelf", "-d", c_library())
    assert "soname: [libonnxruntime.so.1]" in dynamic and "NODELETE" in dynamic


def client_of_release(folder, release):
    """A library that was linked against a stand-in for that release of ONNX Runtime."""
    append = "OrtSessionOptionsAppendExecutionProvider_CPU"
    (folder / "release.c").write_text(f"void OrtGetApiBase(void) {{}} void {append}(void) {{}}")
    (folder / "release.map").write_text(f"VERS_{release} {{ global: Ort*; local: *; }};")
    flags = f"-Wl,-soname,libonnxruntime.so.1,--version-script={folder / 'release.map'}"
    standin = compile_c(folder / "release.c", folder / "release.so", "-shared", "-fPIC", flags)
    (folder / "client.c").write_text(f"""
        #include <lissom/ort_c_api.h>
        #include <stdio.h>
        void describe(void) {{
          const OrtApi* ort = OrtGetApiBase()->GetApi(1);
          OrtStatus* status = {append}(NULL, 0);
          printf("%s %d", OrtGetApiBase()->GetVersionString(), ort->GetErrorCode(status));
          ort->ReleaseStatus(status);
        }}""")
    client = compile_c(folder / "client.c", folder / "libclient.so", "-shared", "-fPIC", standin)
    assert f"OrtGetApiBase@VERS_{release}" in output_of("nm", "-D", client)
    standin.unlink()
    return client


@on_linux
@pytest.mark.parametrize("release, links", [("1.19.2", True), ("1.32.0", True), ("1.40.1", False)])
def test_what_was_built_against_a_release_links_and_runs_without_a_warning(tmp_path, release, links):
    """Clients of later releases only run."""
    (tmp_path / "main.c").write_text("void describe(void); int main(void) { describe(); }")
    libraries = client_of_release(tmp_path, release), c_library() if links else "-Wl,--allow-shlib-undefined"
    program = compile_c(tmp_path / "main.c", tmp_path / "main", *libraries)
    environment = os.environ | {"LD_LIBRARY_PATH": str(c_library().parent)}
    assert output_of(program, env=environment, stderr=subprocess.STDOUT) == f"1.32.0 {INVALID_ARGUMENT}"


def test_the_example_in_c_runs_and_is_reported(tmp_path):
    folder = c_library().parent
    flags = f"-L{folder}", "-lonnxruntime", f"-Wl,-rpath,{folder}"
    program = compile_c(ROOT / "examples/c/run.c", tmp_path / "run", *flags)
    path, report = tmp_path / "square.onnx", tmp_path / "report"
    path.write_bytes(model("(float[1,4] x) => (float[1,4] y) { y = Mul(x, x) }").SerializeToString())
    environment = os.environ | {"LISSOM_REPORT": str(report)}
    assert subprocess.check_output([program, path], env=environment, text=True) == "1\n4\n9\n16\n"
    failed = subprocess.run([program, tmp_path / "absent"], env=environment, capture_output=True, text=True)
    assert failed.returncode == 1 and "absent" in failed.stderr
    assert report.read_text() == f"{path}\n"
