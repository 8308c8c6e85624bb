"""NVTX ranges, as a profiler's injection library receives them."""

import importlib.metadata
import subprocess
from pathlib import Path

import onnx
import pytest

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
