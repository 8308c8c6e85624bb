"""Lissom's declaration of the ABI against ONNX Runtime's own header."""

import re
import subprocess

import pytest

from clients.harness import call, tool
from clients.ort_headers import go_module
from ort.abi import FURTHER_TABLES, ROOT, SLOTS

pytestmark = pytest.mark.client

TABLES = {"OrtApi": SLOTS} | {f"Ort{name}": slots for name, slots in FURTHER_TABLES.items()}
# The header is that of API 31. test_compile.py calls API 32's one slot in ONNX Runtime's library.
TABLES["OrtCompileApi"] = TABLES["OrtCompileApi"][:-1]
HEADER = (ROOT / "include/lissom/ort_c_api.h").read_text()
STRUCTURES = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", HEADER, re.DOTALL | re.MULTILINE))
DECLARATION = re.compile(r"^(?:  |typedef )(\w[^;{}#]*?)(?:\(\*(\w+)\)(\([^;]*\))|(\w+));", re.MULTILINE)


def output_of(folder, header, lines):
    source = folder / "check.c"
    start = [f"#include <{name}>" for name in (header, "stddef.h", "stdio.h")]
    source.write_text("\n".join([*start, "int main(void) {", *lines, "}"]))
    includes = f"-I{go_module()}", f"-I{ROOT}/include"
    call(tool("cc"), "-DORT_NULLABLE=", *includes, source, "-o", folder / "check")
    return subprocess.check_output([folder / "check"], text=True)


def same_type(actual, expected):
    return f'_Static_assert(__builtin_types_compatible_p({actual}, {expected}), "{actual}");'


@pytest.mark.parametrize("table", TABLES)
def test_every_slot_has_its_offset_and_signature(tmp_path, table):
    lines = [f'printf("%zu", sizeof({table}) / sizeof(void*));']
    for index, (name, result, parameters, _) in enumerate(TABLES[table]):
        # C needs the keyword for the one enumeration that ONNX Runtime gives no typedef.
        listed = ", ".join(parameters).replace("OrtSparseIndicesFormat", "enum OrtSparseIndicesFormat")
        lines.append(f'_Static_assert(offsetof({table}, {name}) == {index} * sizeof(void*), "{name}");')
        lines.append(same_type(f"__typeof__((({table}*)0)->{name})", f"{result} (*)({listed or 'void'})"))
    assert int(output_of(tmp_path, "onnxruntime_c_api.h", lines)) == len(TABLES[table])


def test_constants_structures_and_callbacks_agree(tmp_path):
    numbers, lines = [], []
    for listed in re.findall(r"^LISSOM_ORT_ENUM\(\w+,(.*?)\);", HEADER, re.DOTALL | re.MULTILINE):
        numbers += re.findall(r"[A-Z]\w+", listed)
    for structure in ("OrtAllocator", "OrtEnvCreationOptions", "OrtCustomOp", "OrtApiBase"):
        numbers.append(f"sizeof({structure})")
        for result, function, parameters, field in DECLARATION.findall(STRUCTURES[structure]):
            numbers.append(f"offsetof({structure}, {function or field})")
            ours = f"{result} (*){parameters}" if function else result
            lines.append(same_type(f"__typeof__((({structure}*)0)->{function or field})", ours))
    callbacks = re.findall(r"^typedef ([^;(]*)\(\*(\w+)\)(\([^;]*\));", HEADER, re.MULTILINE)
    lines += [same_type(name, f"{result} (*){parameters}") for result, name, parameters in callbacks]
    assert len(numbers) > 150 and len(callbacks) == 12
    lines += [f'printf("{number} %d\\n", (int){number});' for number in numbers]
    assert output_of(tmp_path, "lissom/ort_c_api.h", lines) == output_of(
        tmp_path, "onnxruntime_c_api.h", lines
    )
