"""The fixture `command`, which runs the command lines."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lissom
from bench.cache import ROOT
from lissom import cli

PACKAGES = Path(lissom.__file__).parent.parent
BUILD = ROOT / "build" / "dev" if PACKAGES == ROOT / "python" else PACKAGES.parent


def python(*arguments, **variables):
    """Runs another interpreter, with further environment variables."""
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)} | variables
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a line that starts with `lissom` or `lissom-run`. Returns its output, or else its error."""

    def call(line, status=0):
        program, *words = line.split()
        if program == "lissom-run":
            done = subprocess.run([BUILD / program, *words], capture_output=True, text=True, check=False)
            code, out, err = done.returncode, done.stdout, done.stderr
        else:
            monkeypatch.setattr(sys, "argv", [program, *words])
            with pytest.raises(SystemExit) as ended:
                cli.main()
            code, (out, err) = ended.value.code, capsys.readouterr()
        assert code == status, err
        return err if status in (1, 2) else out

    return call
