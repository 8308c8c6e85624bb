"""The artifacts, used as docs/deployment.md says."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from bench import answers
from bench.cache import CACHE, ROOT
from bench.corpus import CASES
from bench.engines import load_reference
from clients.harness import PROGRAMS, assert_close, call, corpus, installed, on_library, tool
from clients.test_languages import java_class_path
from clients.test_own_suites import RUST_CRATE
from cross.machines import MACHINES, Machine
from lissom import targets
from support import model
from tools.release import check
from tools.release.build import Build

pytestmark = pytest.mark.release

HERE = Path(__file__).parent
SQUARES = "1\n4\n9\n16\n"


@pytest.fixture
def square(tmp_path):
    path = tmp_path / "square.onnx"
    path.write_bytes(model("(float[1,4] x) => (float[1,4] y) { y = Mul(x, x) }").SerializeToString())
    return path


def hello_world():
    """What MiniLM gives for the tokens that the Java and Rust programs feed it."""
    ids = np.int64([[101, 7592, 2088, 102]])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return load_reference(corpus("minilm-16"))(feeds)[0].ravel()


def assert_runs_minilm(run, folder):
    """`run` takes the arguments of the `lissom` command."""
    case = CASES["minilm-16"].build()
    run("run", case.model, case.folder / "feeds.npz", "--output", folder / "outputs.npz")
    outputs = list(np.load(folder / "outputs.npz").values())
    assert answers.fault(outputs, load_reference(case.model)(case.feeds())) is None


def test_every_artifact_has_its_checksum_and_passes_the_check(artifact):
    sums = artifact("SHA256SUMS")
    listed = dict(line.split()[::-1] for line in sums.read_text().splitlines())
    files = sorted(sums.parent.glob("lissom-*"))
    assert listed == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert [fault for file in files for fault in check.faults(file)] == []


@pytest.mark.parametrize(("abi", "python"), [("cp311", "python3.11"), ("abi3", "python3.13")])
def test_manylinux_wheel(artifact, abi, python, tmp_path):
    call(tool(python), "-m", "venv", "--without-pip", tmp_path / "env")
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"
    call(*pip, "install", "--quiet", "--no-compile", artifact(f"*-{abi}-manylinux*x86_64.whl"))
    command = tmp_path / "env/bin/lissom"
    assert_runs_minilm(lambda *arguments: call(command, *arguments), tmp_path)
    client = "import ctypes; ctypes.CDLL('/nowhere/libonnxruntime.so').OrtGetApiBase"
    call(command, "exec", "--", tmp_path / "env/bin/python", "-c", client, XDG_CACHE_HOME=str(tmp_path))


@pytest.mark.parametrize(("abi", "version"), [("cp311", "3.11"), ("abi3", "3.12")])
def test_windows_wheel_under_wine(artifact, abi, version, tmp_path):
    def install(folder):
        options = "--yes", "--no-pyc", "--override-channels", "--channel=conda-forge", "--platform=win-64"
        call(tool("micromamba"), "create", *options, "--prefix", folder, f"python={version}")
        (folder / "ucrtbase.dll").unlink(missing_ok=True)  # Wine has its own

    python = installed(f"windows-python-{version}", [version], install)
    wanted = "--platform=win_amd64", f"--python-version={version}", "--only-binary=:all:", "--no-compile"
    wheel = artifact(f"*-{abi}-win_amd64.whl")
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        *wanted,
        "--target",
        tmp_path / "site",
        wheel,
        "numpy<2",  # later ones call functions that Wine 8 lacks
    )

    # Not the `lissom` command, one of whose dependencies does not load under Wine 8.
    script = (
        "import sys, numpy as np, lissom; _, _, model, feeds, _, saved = sys.argv; "
        "np.savez(saved, *lissom.InferenceSession(model).run(None, dict(np.load(feeds))))"
    )
    command = python / "python.exe", "-c", script
    place = {"folder": tmp_path / "site", "WINEPATH": str(python / "Library" / "bin")}
    assert_runs_minilm(lambda *arguments: MACHINES["windows"].run(*command, *arguments, **place), tmp_path)


def test_the_jar_takes_over_when_it_comes_first(artifact, tmp_path):
    path = os.pathsep.join([str(artifact("*.jar")), java_class_path()])
    embedding = on_library(tmp_path, tool("java"), "-cp", path, PROGRAMS / "Embed.java", corpus("minilm-16"))
    assert_close(embedding, hello_world())


def test_the_static_library_links_with_the_systems_gcc(unpacked, square, tmp_path):
    package = unpacked("linux-x64")
    flags = f"-I{package}/include", package / "lib/libonnxruntime.a", "-lm", "-lpthread", "-ldl"
    call(tool("gcc"), ROOT / "examples/c/run.c", *flags, "-o", tmp_path / "run")
    assert call(tmp_path / "run", square)[0] == SQUARES
    # Beside GCC's C++ library, each side throws and catches its own exceptions.
    call(tool("g++"), HERE / "exceptions.cpp", *flags, "-static-libstdc++", "-o", tmp_path / "exceptions")
    assert "absent.onnx" in call(tmp_path / "exceptions")[0]


@pytest.mark.parametrize("name", ["windows", "aarch64-neon", "armv7", "s390x", "musl"])
def test_other_static_libraries_need_no_cxx_library(unpacked, square, name, tmp_path):
    machine = MACHINES[name]
    package = unpacked(machine.target_name)
    flags = "-lunwind", *(["-municode"] if name == "windows" else []), f"-I{package}/include"
    program = tmp_path / machine.target.executable("run")
    call(
        Build(machine.target).compiler("cc"),
        ROOT / "examples/c/run.c",
        package / "lib/libonnxruntime.a",
        *flags,
        "-o",
        program,
    )
    assert machine.run(program, square).stdout == SQUARES
    assert "absent.onnx" in machine.run(program, "absent.onnx", check=False).stderr


def test_the_static_library_links_into_rusts_ort(unpacked, tmp_path):
    shutil.copy(HERE / "embed.rs", tmp_path)
    (tmp_path / "Cargo.toml").write_text(f"""
        package = {{ name = "embed", edition = "2021" }}
        bin = [{{ name = "embed", path = "embed.rs" }}]
        profile.dev.debug = 0
        dependencies.ort = {{ version = "={RUST_CRATE}", default-features = false, features = ["std"] }}""")
    variables = {
        "ORT_LIB_PATH": str(unpacked("linux-x64") / "lib"),
        "CARGO_TARGET_DIR": str(CACHE / "rust-target"),
    }
    call(tool("cargo"), "build", "--quiet", f"--manifest-path={tmp_path}/Cargo.toml", **variables)
    program = CACHE / "rust-target/debug/embed"
    assert "onnxruntime" not in call(tool("ldd"), program)[0]
    assert_close(on_library(tmp_path, program, corpus("minilm-16")), hello_world())


def test_cmake_finds_the_cxx_api(unpacked, tmp_path):
    toolchain = targets.cmake_arguments(targets.find("linux-x64"), tmp_path / "toolchain")
    prefix = f"-DCMAKE_PREFIX_PATH={unpacked('linux-x64')}"
    call(
        tool("cmake"),
        "-S",
        ROOT / "examples/cpp",
        "-B",
        tmp_path / "build",
        "-G",
        "Ninja",
        *toolchain,
        prefix,
    )
    call("cmake", "--build", tmp_path / "build")
    printed, _ = call(tmp_path / "build/classify", ROOT / "examples/digits/digits.onnx")
    assert float(dict(line.split(": ") for line in printed.splitlines())["1"]) > 0.9


def test_the_runner_for_aarch64_and_musl(unpacked, square):
    machine = Machine("aarch64-musl", "linux-aarch64-musl", qemu=("aarch64", "neoverse-n1"))
    runner = unpacked(machine.target_name) / "bin/lissom-run"
    assert "output  y  float[1,4]" in machine.run(runner, square, "--runs", "0").stdout
