"""NVTX ranges, as a profiler's injection library receives them."""

import importlib.metadata
import re
import subprocess
from pathlib import Path

import onnx
import pytest

from providers.example import EXAMPLE, copy_of_library
from support import model, random
from support.commands import python

PROGRAM = """
import numpy, lissom
session = lissom.InferenceSession("m.onnx")
for index in (0, 9):
    try:
        session.run(None, {"x": numpy.ones((2, 3), "f"), "i": numpy.array([index])})
    except lissom.Error:
        pass
"""


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    header = next(
        file for file in importlib.metadata.files("nvidia-nvtx") if file.match("nvtx3/nvToolsExt.h")
    )
    library = tmp_path_factory.mktemp("nvtx") / "recorder.so"
    source = Path(__file__).with_name("nvtx_recorder.c")
    include = f"-I{header.locate().parent.parent}"
    subprocess.run(["cc", "-shared", "-fPIC", include, source, "-o", library], check=True)
    return str(library)


@pytest.fixture(autouse=True)
def saved_model(in_own_folder):
    text = """net (float[2,3] x, int64[1] i) => (float[1,2] y) {
        t = MatMul(x, w)  [layer] u = Relu(t)  [pick] y = Gather(u, i)
    }"""
    onnx.save(model(text, w=random(3, 2)), "m.onnx")


def test_ranges_nest_and_end_even_when_a_step_fails(recorder):
    done = python("-c", PROGRAM, NVTX_INJECTION64_PATH=recorder)
    run = ["run net", "FusedMatMul layer", "end", "Gather pick", "end", "end"]
    assert done.stdout.splitlines() == [f"Lissom: {line}" for line in run * 2], done.stderr


def test_missing_profiler_is_one_warning():
    done = python("-c", PROGRAM, NVTX_INJECTION64_PATH=str(Path("absent.so").absolute()))
    assert done.returncode == 0 and done.stderr.count("no NVTX ranges") == 1


def test_transfers_have_ranges(recorder, tmp_path):
    program = f"""
import numpy, lissom
options = lissom.SessionOptions()
options.add_session_config_entry("lissom.keep_small_parts", "1")
session = lissom.InferenceSession("m.onnx", options, ["{EXAMPLE}"])
session.run(None, {{"x": numpy.ones((2, 3), "f"), "i": numpy.array([0])}})
"""
    done = python(
        "-c", program, NVTX_INJECTION64_PATH=recorder, LISSOM_PROVIDER_PATH=copy_of_library(tmp_path)
    )
    ranges = [line.removeprefix("Lissom: ") for line in done.stdout.splitlines()]
    assert 2 * ranges.count("end") == len(ranges), done.stderr
    assert f"{EXAMPLE} part 1" in ranges
    assert {"x", "u"} <= set(re.findall(r"Lissom: Transfer \d+ of (\w+)", done.stdout))
