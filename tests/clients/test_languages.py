"""Java, Node.js, C++ and Julia run MiniLM: under `lissom exec`, and by the recipe of docs/migration.md."""

import shutil
from pathlib import Path

import onnxruntime
import pytest

from clients.harness import (
    PROGRAMS,
    assert_close,
    call,
    corpus,
    from_conda_forge,
    installed,
    on_both,
    on_library,
    tool,
)
from lissom.dropin.files import c_library

pytestmark = pytest.mark.client


def assert_same_on_both(*command):
    ours, theirs = on_both(*command)
    assert len(theirs) == 4 * 384
    assert_close(ours, theirs)
    return ours


def java_class_path():
    jar = "com.microsoft.onnxruntime:onnxruntime:1.29.0"

    def install(folder):
        call(
            tool("mvn"), "--batch-mode", "dependency:copy", f"-Dartifact={jar}", f"-DoutputDirectory={folder}"
        )

    return f"{installed('java', [jar], install)}/*"


def test_java(tmp_path):
    arguments = "-cp", java_class_path(), PROGRAMS / "Embed.java", corpus("minilm-16")
    ours = assert_same_on_both(tool("java"), *arguments)
    assert (
        on_library(tmp_path, "java", f"-Donnxruntime.native.onnxruntime.path={c_library()}", *arguments)
        == ours
    )


def test_node(tmp_path):
    package = "onnxruntime-node@1.31.1"

    def install(folder):
        call(
            tool("npm"), "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", package
        )

    command = (
        tool("node"),
        shutil.copy(PROGRAMS / "embed.cjs", installed("node", [package], install)),
        corpus("minilm-16"),
    )
    ours = assert_same_on_both(*command)
    assert on_library(tmp_path, *command, LD_LIBRARY_PATH=str(c_library().parent)) == ours


def test_cpp(tmp_path):
    prefix = from_conda_forge("cpp", "onnxruntime-cpp=1.24.2=*cpu*")
    headers = next(prefix.glob("include/**/onnxruntime_cxx_api.h")).parent
    call(tool("c++"), "-std=c++17", "-I", headers, "-c", PROGRAMS / "embed.cpp", "-o", tmp_path / "embed.o")

    def linked(name, library):
        folder = library.parent  # conda-forge's has the newer C++ library that its ONNX Runtime needs
        call(
            "c++", tmp_path / "embed.o", library, "-L", folder, f"-Wl,-rpath,{folder}", "-o", tmp_path / name
        )
        return tmp_path / name, corpus("minilm-16")

    ours = assert_same_on_both(*linked("theirs", prefix / "lib" / "libonnxruntime.so"))
    assert on_library(tmp_path, *linked("ours", c_library())) == ours


def test_julia(tmp_path):
    julia = shutil.which("julia") or from_conda_forge("julia", "julia") / "bin" / "julia"
    command = julia, "--startup-file=no", PROGRAMS / "embed.jl", corpus("minilm-16")
    ours = assert_same_on_both(
        *command, next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    )
    assert on_library(tmp_path, *command, c_library()) == ours
