"""Installing real clients of ONNX Runtime, and running each on it and on Lissom.

A client lives in a folder of its own in the cache. Its program, in programs/, knows nothing of Lissom,
and prints its result as a line of JSON.
"""

import atexit
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import lissom
from bench import answers
from bench.cache import CACHE
from bench.corpus import ALL_CASES
from bench.environments import ONNXRUNTIME, empty_environment, from_pypi, installed, link, site_packages

PROGRAMS = Path(__file__).parent / "programs"
ORACLE = ONNXRUNTIME
PACKAGE = Path(lissom.__file__).parent

# Clients neither report their use nor install packages, and keep their settings in the cache.
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": str(CACHE / "clients"),
    "YOLO_OFFLINE": "true",
}


def tool(name):
    return shutil.which(name) or pytest.fail(f"this client needs {name} on the PATH", pytrace=False)


def call(*command, **variables):
    """Returns what a command that succeeds prints, and its complaints."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= _QUIET | variables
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
    return ALL_CASES[name].build().model


def _result(output):
    return json.loads(output.splitlines()[-1])


def on_onnxruntime(*command):
    return _result(call(*command)[0])


def under_exec(*command):
    """Returns what the command prints under `lissom exec`, and the report of Lissom's sessions."""
    launcher = sys.executable, "-m", "lissom", "exec", "--verbose", "--"
    variables = {"PYTHONPATH": str(PACKAGE.parent), "XDG_CACHE_HOME": str(CACHE / "xdg")}
    return call(*launcher, *command, **variables)


def on_lissom(*command, sessions=1):
    """Under `lissom exec`, whose report shows that Lissom made all the client's sessions."""
    output, complaints = under_exec(*command)
    loaded = [line for line in complaints.splitlines() if line.startswith("lissom: loaded")]
    repeats = [line.rpartition("(")[2].removesuffix(" times)") for line in loaded]
    assert sum(int(count) if count.isdigit() else 1 for count in repeats) == sessions, complaints
    return _result(output)


def on_both(*command, sessions=1):
    """Lissom's result and ONNX Runtime's."""
    expected = on_onnxruntime(*command)
    return on_lissom(*command, sessions=sessions), expected


@functools.cache
def with_shim(python, *options):
    """The interpreter of a copy of an environment, in which the shim is the only `onnxruntime`.

    The copy consists of links, and lasts as long as this process. `options` are those of `lissom shim`.
    """
    folder = Path(tempfile.mkdtemp(prefix="lissom-clients-"))
    atexit.register(shutil.rmtree, folder)
    kept = [
        entry for entry in site_packages(python).iterdir() if entry.name.partition("-")[0] != "onnxruntime"
    ]
    copy = empty_environment(folder / "environment", link(folder / "packages", [*kept, PACKAGE]))
    wheel, _ = call(sys.executable, "-m", "lissom", "shim", folder, *options, PYTHONPATH=str(PACKAGE.parent))
    shutil.unpack_archive(wheel.strip(), site_packages(copy), "zip")
    return copy


def on_shim(python, *arguments, sessions=None, options=()):
    """In the copy of this environment that has the shim. Checks the number of sessions, if it is given."""
    with tempfile.NamedTemporaryFile("r") as report:
        output, _ = call(with_shim(python, *options), *arguments, LISSOM_REPORT=report.name)
        loaded = report.readlines()
    assert sessions in (None, len(loaded)), loaded
    return _result(output)


def on_shim_and_onnxruntime(python, *arguments, sessions=None, options=()):
    expected = on_onnxruntime(python, *arguments)
    return on_shim(python, *arguments, sessions=sessions, options=options), expected


def on_library(folder, *command, **variables):
    """For a command that is given Lissom's library in the client's own way."""
    report = folder / "report.txt"
    output, _ = call(*command, LISSOM_REPORT=str(report), **variables)
    assert len(report.read_text().splitlines()) == 1
    return _result(output)


def assert_close(actual, expected):
    assert np.any(expected), "the client computed nothing"
    assert answers.fault([np.array(actual, float)], [np.array(expected, float)]) is None
