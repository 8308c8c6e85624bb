"""The library as a file, and what holds for every slot."""

import ctypes as c
import fnmatch
import itertools
import os
import re
import subprocess
import sys

import pytest

from lissom.dropin.files import c_library
from ort.abi import (
    FURTHER_TABLES,
    INVALID_ARGUMENT,
    NOT_IMPLEMENTED,
    ROOT,
    SLOTS,
    Handle,
    compile_c,
    is_pointer,
    refused,
)
from support import model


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
        else:
            assert not getattr(ort, slot.name)(*zeros(slot))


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


def test_the_manual_lists_exactly_the_stubs():
    section = (ROOT / "docs/c-and-cpp.md").read_text().partition("# Not implemented")[2].partition("\n#")[0]
    patterns = re.findall(
        r"`([^`]+)`", "".join(line for line in section.splitlines() if line.startswith("|"))
    )
    listed = {slot.name for slot in SLOTS if any(fnmatch.fnmatchcase(slot.name, each) for each in patterns)}
    assert listed == {slot.name for slot in SLOTS if slot.stub}


def test_old_provider_functions_link(ort):
    for name, code in [("CPU", 0), ("CUDA", 11), ("CoreML", 11), ("Nnapi", 11)]:
        function = getattr(ort.library, f"OrtSessionOptionsAppendExecutionProvider_{name}")
        function.restype = Handle
        assert ort.GetErrorCode(function(Handle(ort.CreateSessionOptions(Handle)), 0)) == code


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_only_the_abi_is_exported_and_it_has_no_version():
    def read(*command):
        return subprocess.run([*command, c_library()], check=True, capture_output=True, text=True).stdout

    exported = read("nm", "-D", "--defined-only", "--format=just-symbols").split()
    assert [name for name in exported if not re.fullmatch(r"OrtSessionOptionsAppend\w+", name)] == [
        "OrtGetApiBase"
    ]
    dynamic = read("readelf", "-d")
    assert "soname: [libonnxruntime.so.1]" in dynamic and "NODELETE" in dynamic and "VERDEF" not in dynamic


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
