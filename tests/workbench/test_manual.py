"""The examples of docs/insight.md."""

import re
from pathlib import Path

import pytest

from bench.cache import ROOT

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "insight.md").read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(("language", "text"), BLOCKS, ids=[text.split()[1] for _, text in BLOCKS])
def test_example(command, language, text):
    Path("examples").symlink_to(ROOT / "examples")
    if language == "python":
        exec(text, {})
    else:
        assert all(command(line) for line in text.splitlines())
