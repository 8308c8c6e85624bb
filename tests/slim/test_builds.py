"""Real slim builds, and programs on them: make test-slim. The objects stay in build/ for the next time."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench.cache import ROOT
from bench.corpus import CASES
from clients.harness import PROGRAMS, call, corpus, from_pypi, tool
from lissom.dropin.files import c_library
from slim.closure import assert_closed
from support import model, random
from support.commands import PACKAGES

pytestmark = pytest.mark.slim

DIGITS = ROOT / "examples/digits/digits.onnx"
QUICK = "--quick", "--build-dir", ROOT / "build/slim"


def slim(*arguments):
    output, _ = call(sys.executable, "-m", "lissom", "slim", "--json", *arguments, PYTHONPATH=str(PACKAGES))
    return json.loads(output)


def outcomes(report):
    return [check["outcome"] for check in report["checks"]]


def complaint(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr.strip()


@pytest.mark.parametrize("name", CASES)
def test_corpus_case(name, tmp_path):
    case = CASES[name].build()
    report = slim(case.model, "-o", tmp_path, "--inputs", case.folder / "feeds.npz", *QUICK)
    assert report["checks"][0]["detail"] == "identical outputs, on the given inputs"
    assert report["size"] < 1_400_000 and sum(report["components"].values()) == report["size"]
    assert_closed(case.model, [case.feeds()])


def test_sherpa_recognises_with_a_megabyte(tmp_path):
    folder = corpus("zipformer").parent
    models = folder / "encoder.int8.onnx", folder / "decoder.onnx", folder / "joiner.int8.onnx"
    report = slim(*models, "-o", tmp_path / "slim", "--build-dir", ROOT / "build/slim-smallest")
    assert outcomes(report) == ["same"] * 3
    assert os.path.getsize(report["library"]) <= 1_100_000

    # The weights are random, so any sound gives tokens, and they depend on every layer.
    time = np.arange(9 * 16000) / 16000
    sound = np.sin(2000 * time + 400 * np.sin(7 * time)) * np.sin(3 * time) ** 2 + random(len(time)) / 20
    np.save(tmp_path / "sound.npy", (sound / 2).astype(np.float32))
    python = from_pypi("sherpa-onnx", "sherpa-onnx==2.0.4", "numpy")
    command = python, PROGRAMS / "sherpa.py", "recognise", folder, ".int8.onnx", tmp_path / "sound.npy"

    def recognise(library, sessions):
        output, _ = call(*command, LD_PRELOAD=str(library), LISSOM_REPORT=str(sessions))
        assert len(sessions.read_text().splitlines()) == 5
        return json.loads(output.splitlines()[-1])

    full = recognise(c_library(), tmp_path / "full.txt")
    assert recognise(report["library"], tmp_path / "slim.txt") == full
    assert len(full["tokens"]) > 10 and len(set(full["tokens"])) > 1


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A build for the digits example and the C example's model."""
    folder = tmp_path_factory.mktemp("small")
    onnx.save(model("(float[1,4] x) => (float[1,4] y) { y = Add(x, x) }"), folder / "double.onnx")
    assert outcomes(slim(DIGITS, folder / "double.onnx", "-o", folder / "out", *QUICK)) == ["same"] * 2
    return folder


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_c_program_by_pkg_config(small, kind, tmp_path):
    query = ["--static"] if kind == "static" else []
    variables = {"PKG_CONFIG_PATH": str(small / "out/lib/pkgconfig")}
    flags, _ = call(tool("pkg-config"), "--cflags", "--libs", *query, "libonnxruntime", **variables)
    if kind == "static":
        flags = flags.replace("-lonnxruntime", "-l:libonnxruntime.a")
    program = tmp_path / "run"
    call(
        "cc",
        ROOT / "examples/c/run.c",
        *shlex.split(flags),
        f"-Wl,-rpath,{small}/out/lib",
        "-s",
        "-o",
        program,
    )
    assert call(program, small / "double.onnx")[0].split() == ["2", "4", "6", "8"]
    assert "cannot" in complaint(program, tmp_path / "absent.onnx")
    # Linked without --gc-sections, the program holds all that the archive does.
    assert program.stat().st_size < 1.3 * (small / "out/lib/libonnxruntime.so").stat().st_size


def test_cpp_program_by_cmake(small, tmp_path):
    call("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={small}/out")
    call("cmake", "--build", tmp_path)
    assert re.search(r"^1: (0\.9|1$)", call(tmp_path / "classify", DIGITS)[0], re.M)


def test_another_model_gets_the_command_that_adds_its_operators(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slim(small / "double.onnx", "-o", "my build", *QUICK)
    text = "(float[3] x) => (float[3] y) { a = Sin(x)  b = Sin(a)  c = Add(a, b)  y = Softmax(c) }"
    onnx.save(model(text), "it's new.onnx")
    message = complaint("my build/bin/lissom-run", "it's new.onnx")
    assert "this slim build of Lissom lacks: Sin (2 nodes), Softmax (1 node). " in message
    lissom, verb, *arguments = shlex.split(message.partition("run: ")[2])
    assert (lissom, verb) == ("lissom", "slim")
    assert outcomes(slim(*arguments, *QUICK)) == ["same"]
    for path in ("it's new.onnx", small / "double.onnx"):
        call("my build/bin/lissom-run", path, "--runs", "0")


def test_what_is_left_out_is_named_or_done_without(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "({0}[4,4] x) => ({0}[4,4] y) {{ p = MatMul(x, {1})  y = Relu(p) }}".format
    onnx.save(model(text("float", "x")), "float.onnx")
    onnx.save(model(text("double", "x")), "double.onnx")
    onnx.save(model(text("float", "w"), w=random(4, 4)), "fusible.onnx")
    assert "lissom::FusedMatMul" not in slim("float.onnx", "-o", "out", *QUICK)["operators"]
    assert re.search(
        "lacks the feature wide-products.*--with wide-products",
        complaint("out/bin/lissom-run", "double.onnx"),
    )
    call("out/bin/lissom-run", "fusible.onnx", "--runs", "0")


def test_cmake_option(tmp_path):
    config, folder = tmp_path / "ops.config", ROOT / "build/slim-option"
    config.write_bytes("# by hand\r\n ai.onnx ; 17 ; MatMul , Relu \r\n".encode("utf-8-sig"))
    settings = f"-DLISSOM_REQUIRED_OPERATORS={config}", *shlex.split(os.environ.get("CMAKE_ARGS", ""))
    call("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *settings)
    call("cmake", "--build", folder, "--target", "lissom_package")
    call("cmake", "--install", folder, "--component", "package", "--prefix", tmp_path / "out", "--strip")
    fusible = model("(float[4,4] x) => (float[4,4] y) { p = MatMul(x, w)  y = Relu(p) }", w=random(4, 4))
    onnx.save(fusible, tmp_path / "m.onnx")
    call(tmp_path / "out/bin/lissom-run", tmp_path / "m.onnx", "--runs", "0")
    assert "lissom slim --write-config 'ops.config'" in complaint(tmp_path / "out/bin/lissom-run", DIGITS)
    assert (tmp_path / "out/lib/libonnxruntime.so").stat().st_size < 1_000_000


def test_zig_and_fewer_instruction_sets(tmp_path):
    report = slim(DIGITS, "-o", tmp_path, "--target", "linux-x64", "--isa", "avx2", *QUICK)
    assert outcomes(report) == ["same"]
    assert re.match(
        r"loaded in .* \((avx2|avxvnni|portable),",
        call(tmp_path / "bin/lissom-run", DIGITS, "--runs", "0")[0],
    )

    compiler, program = ROOT / "build/slim/linux-x64/toolchain/c++", tmp_path / "run"
    source = "-x", "c", ROOT / "examples/c/run.c", "-x", "none"
    call(compiler, f"-I{tmp_path}/include", *source, tmp_path / "lib/libonnxruntime.a", "-o", program)
    assert "cannot open" in complaint(program, tmp_path / "absent.onnx")
