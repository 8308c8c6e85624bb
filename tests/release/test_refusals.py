"""An unknown target or a missing tool gives an error that says what to do, and leaves no output."""

import subprocess
import sys

import pytest

from bench.cache import ROOT
from lissom import targets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["linux-x64", "linux-x86"],
            "unknown target 'linux-x86' (did you mean 'linux-x64'?); the targets are: linux",
        ),
        (["android-arm64"], "install the Android NDK"),
        (["win-x64", "--ort-headers", "docs"], "there is no onnxruntime_c_api.h in"),
        (["win-x64"], "pip install ziglang=="),
    ],
)
def test_dist_refuses(arguments, message, tmp_path):
    command = sys.executable, "-S", "-B", "-m", "tools.release", "--output", tmp_path / "dist", *arguments
    done = subprocess.run(command, cwd=ROOT, env={"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_toolchain_that_errors_name_is_the_pinned_one():
    assert targets.ZIG_REQUIREMENT in (ROOT / "requirements/dist.txt").read_text().split()


def test_the_manual_lists_every_target():
    manual = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in targets.TARGETS if f"| `{name}` |" not in manual] == []
