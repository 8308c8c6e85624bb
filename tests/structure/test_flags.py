"""Each source of the engine is compiled as its job needs, wherever it has been moved."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2].resolve()
SOURCES = ROOT / "src"

LOOPS = re.compile(
    r"kernels/.*|base/(types/convert|small_vector|threads/(parallel_loop|thread_pool|worker))\.cpp"
)
ARITHMETIC = re.compile(r"(base|kernels|ops|passes)/.*")
# Alternatives to other files, and the shared library's few entry points.
NOT_CHECKED = re.compile(r".*/(without_host|exports|versioned_exports)\.cpp")


@pytest.fixture(scope="module")
def commands():
    """For each source, the arguments of each of its compilations, alone or in a unity file."""
    found = defaultdict(list)
    for entry in json.loads((ROOT / "build/dev/compile_commands.json").read_text()):
        file = Path(entry["file"])
        members = re.findall(r'^#include "(.+)"', file.read_text(), re.M) if "Unity" in file.parts else [file]
        for member in (Path(member).resolve() for member in members):
            if member.is_relative_to(SOURCES):
                found[member.relative_to(SOURCES).as_posix()].append(entry["command"].split())
    return {source: lists for source, lists in found.items() if not NOT_CHECKED.fullmatch(source)}


def test_each_source_is_compiled(commands):
    sources = {path.relative_to(SOURCES).as_posix() for path in SOURCES.rglob("*.cpp")}
    assert set(commands) == {source for source in sources if not NOT_CHECKED.fullmatch(source)}


def test_loops_are_compiled_for_speed_and_the_rest_for_size(commands):
    wrong = {
        source: level
        for source, lists in commands.items()
        for arguments in lists
        for level in [[word for word in arguments if word.startswith("-O")][-1]]
        if level not in (["-O2"] if LOOPS.fullmatch(source) else ["-Os", "-Oz"])
    }
    assert wrong == {}


def test_the_compiler_may_not_change_roundings(commands):
    for source, lists in commands.items():
        for arguments in lists:
            assert not {"-ffast-math", "-Ofast"} & set(arguments), source
            assert "-ffp-contract=off" in arguments or not ARITHMETIC.fullmatch(source), source


def test_only_dispatched_kernels_use_newer_instructions(commands):
    for source, lists in commands.items():
        sets = [word for arguments in lists for word in arguments if word.startswith("-DLISSOM_ISA=")]
        if source.endswith(".isa.cpp"):
            assert len(set(sets)) == len(lists), source
        else:
            assert not [word for arguments in lists for word in arguments if word.startswith("-mavx")], source
