"""Includes and imports point one way, and folders stay small."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A file may include only its own layer and earlier ones. It belongs to the deepest folder that is listed.
LAYERS = [
    *(
        "lissom",
        "base",
        "kernels",
        "graph",
        "format",
        "weights",
        "ops/core",
        "ops",
        "passes/rewriting",
        "passes",
    ),
    *("runtime/profile", "runtime/schedule", "runtime/tiling", "runtime/bind", "runtime/execute", "runtime"),
    *(
        "insight",
        "slim",
        "partition",
        "ort/core",
        "ort/c_api",
        "ort/custom_ops",
        "ort/editor",
        "ort/compile_api",
        "ort/host/loader",
        "ort/host",
        "ort",
    ),
]
# Kernels know no graph, and operators know no file format.
FORBIDDEN = {("graph", "kernels"), ("ops/core", "format"), ("ops", "format")}
GENERATED = "selected/"


def layer_of(path):
    return max((layer for layer in LAYERS if path.startswith(layer + "/")), key=len)


def wrong_includes(sources):
    return [
        f"{path} includes {included}"
        for path, text in sources.items()
        for included in re.findall(r'^#include "(.+/.+)"', text, re.M)
        if not included.startswith(GENERATED)
        for own, other in [(layer_of(path), layer_of(included))]
        if LAYERS.index(other) > LAYERS.index(own) or (own, other) in FORBIDDEN
    ]


def test_includes_point_one_way():
    sources = {
        path.relative_to(folder).as_posix(): path.read_text()
        for folder in (ROOT / "include", ROOT / "src")
        for path in folder.rglob("*")
        if path.suffix in (".h", ".cpp", ".def")
    }
    assert {layer_of(path) for path in sources} == set(LAYERS)
    assert wrong_includes(sources) == []


@pytest.mark.parametrize(
    "path, included",
    [("kernels/gemm/a.h", "graph/node.h"), ("ops/core/a.h", "ops/conv/a.h"), ("graph/a.h", "kernels/a.h")],
)
def test_a_wrong_include_is_found(path, included):
    assert wrong_includes({path: f'#include "{included}"'})


def imports_of(path, modules):
    """Also those inside functions, and those for annotations."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (
                name if name in modules or name.endswith("._engine") else node.module for name in names
            )


def test_python_imports_have_no_cycle():
    modules = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "python/lissom").rglob("*.py")
    }
    graph = {name: set(imports_of(path, modules)) - {name} for name, path in modules.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(modules)


def test_no_folder_has_more_than_25_files():
    counts = Counter(
        path.parent.relative_to(ROOT).as_posix()
        for top in ("bench", "docs", "include", "python", "src", "tests", "tools")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".so")
    )
    assert {folder: count for folder, count in counts.items() if count > 25} == {}
