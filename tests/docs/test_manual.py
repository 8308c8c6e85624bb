"""Every example in README.md and docs/ is run, or stands in examples.toml with what checks it instead."""

import os
import re
import shlex
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from bench.cache import ROOT
from docs.manual import PAGES, TREATMENTS, examples
from docs.stage import set_model, set_stage
from lissom import cli
from support.commands import BUILD

# Only these are run unasked. Any other command might install, download or change something.
ASSIGNMENT = r"\w+=(\$\(.*\)|\S*)"
HARMLESS = re.compile(rf"(\w+=\S* )*(lissom|lissom-run|python|cc) (?!.*(--ray|-m pip))|{ASSIGNMENT}$")
EXAMPLES = [example for page in PAGES for example in examples(page)]


class Reader:
    """Follows one page from the top, as its examples build on one another."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.names, self.assignments = monkeypatch, {"__name__": "example"}, []

    def python(self, example):
        exec(example.treatment.given, self.names)
        exec(compile(example.code, example.place, "exec"), self.names)

    def sh(self, example):
        if re.fullmatch(ASSIGNMENT, example.code):
            self.assignments.append(example.code)
        if not re.fullmatch(r"lissom (?!exec)[^$|&<>~*]*", example.code):
            subprocess.run(["bash", "-ec", "\n".join([*self.assignments, example.code])], check=True)
            return
        # In this process, to spare each command the imports.
        self.monkeypatch.setattr(sys, "argv", shlex.split(example.code.replace("\\\n", ""), comments=True))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        assert ended.value.code == 0

    def cpp(self, *blocks):
        """One program, in which each block has a scope within that of the one before."""
        lines = [line for block in blocks for line in ["{", *block.code.splitlines()]]
        includes = [line for line in lines if line.startswith("#include")]
        body = [line for line in lines if line not in includes]
        headers = ["#include <lissom/lissom.h>", "#include <iostream>", *includes]
        Path("main.cpp").write_text("\n".join([*headers, "int main() {", *body, "}" * (len(blocks) + 1)]))
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-Iinclude", "-pthread"]
        subprocess.run([*compiler, "main.cpp", BUILD / "liblissom.a", "-ldl", "-o", "main"], check=True)
        subprocess.run(["./main"], check=True)


def readings():
    """A page is read once for its quick examples, and once more by each slow suite that has some."""
    for page in PAGES:
        for marker in sorted({example.treatment.marker for example in examples(page) if example.runs}):
            marks = [getattr(pytest.mark, marker)] if marker else []
            yield pytest.param(page, marker, marks=marks, id=f"{page} {marker}".strip())


@pytest.mark.parametrize(("page", "marker"), list(readings()))
def test_examples_run(page, marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(set_stage()), prepend=os.pathsep)
    reader = Reader(monkeypatch)
    chosen = [example for example in examples(page) if example.runs and example.treatment.marker == marker]
    for _, group in groupby(chosen, lambda example: example.language == "cpp" or example.place):
        first, *rest = group
        try:
            known = first.language in ("python", "cpp") or (
                first.language == "sh" and HARMLESS.match(first.code)
            )
            assert known or first.treatment.starts, "this example needs an entry in tests/docs/examples.toml"
            set_model(first.treatment.model)
            getattr(reader, first.language)(first, *rest)
        except Exception as error:
            error.add_note(f"in the example at {first.place}:\n{first.code}")
            raise


def test_what_is_not_run_here_exists():
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for example in EXAMPLES:
        treatment = example.treatment
        for target in [*re.findall(r"\bmake ([a-z-]+)", example.code), *treatment.suite.split()]:
            assert target in targets, example.place
        if treatment.quotes:
            source = "".join((ROOT / treatment.quotes).read_text().split())
            for paragraph in example.code.split("\n\n"):
                assert "".join(paragraph.split()) in source, example.place


def test_no_entry_is_stale():
    assert set(TREATMENTS) <= {example.treatment for example in EXAMPLES}


def test_links_lead_somewhere():
    for page in PAGES:
        text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", (ROOT / page).read_text())
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (ROOT / page).parent / (file or Path(page).name)
            assert target.exists(), (page, file)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], page
    assert all(f"({page})" in (ROOT / "README.md").read_text() for page in PAGES[1:])
