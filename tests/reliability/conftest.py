import os
import subprocess
import sys
import textwrap

import pytest

from support.commands import PACKAGES

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import lissom

def session(name="product", threads=0):
    options = lissom.SessionOptions()
    options.intra_op_num_threads = threads
    return lissom.InferenceSession(name + ".onnx", options)
"""


@pytest.fixture
def script(tmp_path):
    """Runs code in a process of its own, in `tmp_path`. It must print no error. Returns its output."""

    def run(code, launcher=(), **variables):
        variables |= {"PYTHONPATH": str(PACKAGES), "OPENBLAS_NUM_THREADS": "1"}
        command = *launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(code)
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
