"""`lissom slim`, as far as it goes without a compiler."""

import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from bench.cache import ROOT
from lissom.dropin.files import c_library
from lissom.slim import Plan, checks, folder, sizes
from lissom.workbench import InputError
from support import model, random


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    onnx.save(model("(float[N,3] x) => (float[N,2] y) { y = MatMul(x, w) }", 17, w=random(3, 2)), "m.onnx")
    onnx.save(model("(float[N] x) => (float[N] y) { y = my.ops.Twice(x) }", 17), "custom.onnx")
    Path("ops.config").write_bytes("ai.onnx;13;Shape\r\n".encode("utf-16"))
    Path("empty.config").write_text("# nothing\n")
    Path("broken.onnx").write_text("no model")


def test_writes_a_config_that_joins_models_and_configs(command):
    command("lissom slim m.onnx ops.config --with saving --write-config ops.config")
    plan = Plan.of(["ops.config"])
    assert plan.requirements.operators() == ["MatMul", "Shape"] and "saving" in plan.selection.features()


def test_custom_operators_are_the_programs_own():
    assert Plan.of(["custom.onnx"], ["custom-operators"]).selection.operators() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx -o out", "cannot read absent.onnx"),
        ("broken.onnx -o out", "cannot load 'broken.onnx'"),
        ("m.onnx custom.onnx -o out", "(?s)my.ops::Twice.*in custom.onnx.*--with custom-operators"),
        ("empty.config -o out", "no operator is listed in empty.config"),
        ("m.onnx -o out --target linux-arm65", "unknown target 'linux-arm65'"),
        ("m.onnx -o out --target ios-arm64", "(?s)Xcode.*LISSOM_REQUIRED_OPERATORS"),
        (
            "m.onnx -o out --target linux-aarch64 --isa avx2",
            "no instruction set 'avx2': it has portable, neon",
        ),
        ("m.onnx -o m.onnx/out", "m.onnx is not a folder"),
        ("m.onnx -o out --inputs m.onnx", "must be .npz files"),
        ("m.onnx --write-config m.onnx", "will not write over the input"),
    ],
)
def test_refusals_leave_nothing(command, arguments, message):
    before = sorted(os.listdir())
    assert re.search(message, command(f"lissom slim {arguments}", 1))
    assert sorted(os.listdir()) == before


def test_a_failed_build_leaves_no_output(command, monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    assert re.search(
        "(?s)the build failed.*failure.log.*/no/such/compiler", command("lissom slim m.onnx -o out", 1)
    )
    assert not Path("out").exists()


def tree(name, **contents):
    for path, text in contents.items():
        (file := Path(name, *path.split("__"))).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return Path(name)


def test_only_its_own_files_are_replaced():
    folder.publish(tree("first", lib__a="1", lib__old="1"), out := Path("out"))
    tree("out", lib__mine="mine", notes="mine")
    folder.publish(tree("second", lib__a="2"), out)
    assert {path.name: path.read_text() for path in out.glob("lib/*")} == {"a": "2", "mine": "mine"}
    with pytest.raises(InputError, match=r"will not write over out.notes"):
        folder.publish(tree("third", lib__a="3", notes="3"), out)
    assert (out / "lib/a").read_text() == "2"


def test_a_universal_binary_holds_both_parts():
    folder.join_universal([tree("intel", bin__run="x86"), tree("apple", bin__run="arm64")], Path("both"))
    content = Path("both/bin/run").read_bytes()
    slices = [struct.unpack_from(">5I", content, 8 + 20 * index) for index in range(2)]
    assert content[:8] == bytes.fromhex("cafebabe00000002")
    assert [content[offset : offset + size] for _, _, offset, size, _ in slices] == [b"x86", b"arm64"]


def test_sizes_by_component():
    shared = """Discarded input sections
 .text._Z4gone  0x0000000000000000     0x9000 a.a(unity_src_ops_text_cxx.cxx.o)
Linker script and memory map
 .text._Z4slow.isra.0
                0x0000000000001000      0x100 /tmp/cc.ltrans0.ltrans.o
 .text._Z4fast  0x0000000000002000      0x200 a.a(depthwise_line.isa.cpp.o)
 .eh_frame      0x0000000000003000       0x10 a.a(unity_src_ort_core_cxx.cxx.o)
 .bss._Z1x      0x0000000000004000     0x9000 a.a(unity_src_ort_core_cxx.cxx.o)
"""
    static = "     0     0      1f0     1         unity_src_ops_shape_cxx.cxx.o:(.text._Z4slow)\n"
    found = sizes.by_component(shared, static, ROOT, 0x311)
    assert list(found.items())[:3] == [
        ("kernels: conv", 0x200),
        ("operators: shape", 0x100),
        ("unwind tables", 0x10),
    ]
    assert sum(found.values()) == 0x311


def test_each_object_of_the_engine_has_a_component():
    members = subprocess.check_output(["ar", "t", ROOT / "build/dev/liblissom.a"], text=True).split()
    assert set(members) - set(sizes._components(ROOT / "src")) == {"links.cpp.o"}


@pytest.fixture
def package():
    """The full library stands in for a slim one."""
    Path("package/lib").mkdir(parents=True)
    Path("package/lib/libonnxruntime.so").symlink_to(c_library())
    Path("package/include").symlink_to(ROOT / "include")
    return Path("package")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("(string[2] x) => (string[2] y) { y = StringConcat(x, x) }", "same"),
        (
            "(int4[3] x, bfloat16[2] b) => (int4[3] y, float[2] c) { y = Identity(x)  c = Cast<to=1>(b) }",
            "same",
        ),
        ("(float[2,2] x) => (seq(float[]) y) { y = SplitToSequence(x) }", "same"),
        (
            "(float[1,2] x) => (seq(map(int64,float)) y) "
            "{ y = ai.onnx.ml.ZipMap<classlabels_int64s=[4,5]>(x) }",
            "same",
        ),
        ("(float[64] x) => (float[64] y) { y = RandomNormalLike(x) }", "ran"),
        ("(float[N] x) => (float[2,2] y) { s = Constant<value_ints=[2,2]>()  y = Reshape(x, s) }", "loaded"),
    ],
)
def test_checks_take_all_kinds_of_values(package, text, outcome):
    onnx.save(model(text), "kinds.onnx")
    check = checks._compare(package, Path("kinds.onnx"), checks.Trial())
    assert check.outcome == outcome, check.detail


def test_a_check_notices_a_wrong_answer(package, monkeypatch):
    np.savez("feeds.npz", x=random(4, 3))
    trial = checks.Trial([Path("feeds.npz")])
    assert checks.check(package, Path("m.onnx"), trial, False).detail.endswith("on the given inputs")
    run = lissom.InferenceSession.run
    monkeypatch.setattr(lissom.InferenceSession, "run", lambda *given: [run(*given)[0] * np.float32(1.01)])
    assert checks._compare(package, Path("m.onnx"), trial).outcome == "failed"
