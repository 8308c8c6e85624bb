"""ONNX Runtime's C# binding: under `lissom exec`, and by the recipe of docs/migration.md.

The binding is compiled from the copy of its source in a Unity package, so that no NuGet feed is needed.
"""

import json
import shutil
import tarfile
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

SDK = "10.0.100"
SOURCE = "com.github.asus4.onnxruntime@0.4.9"


def dotnet():
    return from_conda_forge("dotnet", f"dotnet-sdk={SDK}") / "lib/dotnet/dotnet"


def compile_csharp(output, *arguments):
    """By the compiler alone, which unlike `dotnet build` contacts no server and leaves none running."""
    root = dotnet().parent
    references = [f"-r:{path}" for path in root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")]
    call(dotnet(), root / "sdk" / SDK / "Roslyn/bincore/csc.dll", f"-out:{output}", *references, *arguments)
    return output


def binding():
    name = "Microsoft.ML.OnnxRuntime.dll"

    def install(folder):
        folder.mkdir()
        archive, _ = call(tool("npm"), "pack", "--silent", "--pack-destination", folder, SOURCE)
        with tarfile.open(folder / archive.strip()) as package:
            sources = (each for each in package if each.name.endswith(".shared.cs"))
            package.extractall(folder, sources, filter="data")
        (folder / archive.strip()).unlink()
        (folder / "Usings.cs").write_text("global using System.Reflection;")  # Unity does without it
        flags = "-target:library", "-unsafe", "-define:NET5_0_OR_GREATER"
        compile_csharp(folder / name, *flags, *folder.rglob("*.cs"))

    return installed("dotnet-binding", [SOURCE, SDK], install) / name


def test_csharp(tmp_path):
    """The folder is laid out as `dotnet publish -r linux-x64` does it."""
    assembly = shutil.copy(binding(), tmp_path)
    program = compile_csharp(tmp_path / "Embed.dll", f"-r:{assembly}", PROGRAMS / "Embed.cs")
    settings = {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}
    (tmp_path / "Embed.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": settings}))
    library = tmp_path / "libonnxruntime.so"
    shutil.copy(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")), library)
    command = dotnet(), program, corpus("minilm-16")

    ours, theirs = on_both(*command)
    shutil.copy(c_library(), library)
    assert on_library(tmp_path, *command) == ours
    assert [len(each) for each in theirs["embeddings"]] == [4 * 384] * 4
    assert_close(ours.pop("embeddings"), theirs.pop("embeddings"))
    assert ours == theirs and ours["error"] == "[ErrorCode:InvalidArgument]"
