"""Installing real clients of ONNX Runtime, and running each on it and on Lissom.

A client lives in a folder of its own in the cache. Its program, in programs/, knows nothing of Lissom,
and prints its result as a line of JSON.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lissom
from bench import answers
from bench.cache import CACHE
from bench.corpus import CASES
from bench.environments import ONNXRUNTIME, from_pypi, installed

PROGRAMS = Path(__file__).parent / "programs"
ORACLE = ONNXRUNTIME


def tool(name):
    return shutil.which(name) or pytest.fail(f"this client needs {name} on the PATH", pytrace=False)


def call(*command, **variables):
    """Returns what a command that succeeds prints, and its complaints."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", timeout=1800
    )
    assert done.returncode == 0, (
        f"{command} ended with {done.returncode}:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    )
    return done.stdout, done.stderr


def from_conda_forge(name, *arguments):
    def install(folder):
        call(
            tool("micromamba"), "create", "--yes", "--prefix", folder, "--channel", "conda-forge", *arguments
        )

    return installed(name, arguments, install)


def piper():
    return from_pypi("piper-tts", "piper-tts==1.8.0", ORACLE)


def corpus(name):
    return CASES[name].build().model


def _result(output):
    return json.loads(output.splitlines()[-1])


def on_onnxruntime(*command):
    return _result(call(*command)[0])


def on_lissom(*command, sessions=1):
    """Under `lissom exec`, whose report shows that Lissom made all the client's sessions."""
    launcher = sys.executable, "-m", "lissom", "exec", "--verbose", "--"
    variables = {"PYTHONPATH": str(Path(lissom.__file__).parent.parent), "XDG_CACHE_HOME": str(CACHE / "xdg")}
    output, complaints = call(*launcher, *command, **variables)
    loaded = [line for line in complaints.splitlines() if line.startswith("lissom: loaded")]
    repeats = [line.rpartition("(")[2].removesuffix(" times)") for line in loaded]
    assert sum(int(count) if count.isdigit() else 1 for count in repeats) == sessions, complaints
    return _result(output)


def on_both(*command, sessions=1):
    """Lissom's result and ONNX Runtime's."""
    expected = on_onnxruntime(*command)
    return on_lissom(*command, sessions=sessions), expected


def on_library(folder, *command, **variables):
    """For a command that is given Lissom's library in the client's own way."""
    report = folder / "report.txt"
    output, _ = call(*command, LISSOM_REPORT=str(report), **variables)
    assert len(report.read_text().splitlines()) == 1
    return _result(output)


def assert_close(actual, expected):
    assert np.any(expected), "the client computed nothing"
    assert answers.fault([np.array(actual, float)], [np.array(expected, float)]) is None
