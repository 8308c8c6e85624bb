"""The check finds each kind of fault, planted in real artifacts."""

import shutil
import zipfile

import pytest

from clients.harness import call
from lissom import targets
from tools.release import archives, check

pytestmark = pytest.mark.release

ENTRY = '__attribute__((visibility("default"))) void OrtGetApiBase(void) {}\n'
SONAME = "-Wl,-soname,libonnxruntime.so.1"


def library(path, triple, source=ENTRY, *flags):
    (path.parent / "source.c").write_text(source)
    path.unlink(missing_ok=True)
    call(
        targets.zig(),
        "cc",
        "-target",
        triple,
        "-shared",
        "-Os",
        "-g0",
        path.parent / "source.c",
        *flags,
        "-o",
        path,
    )
    return path


def faults_of(path, name):
    return list(check.binary_faults(path, targets.find(name)))


def test_elf_libraries(tmp_path):
    path, old = tmp_path / "libonnxruntime.so.1", "x86_64-linux-gnu.2.17"
    assert faults_of(library(path, old, ENTRY, SONAME), "linux-x64") == []
    assert faults_of(path, "linux-aarch64") == ["has the architecture elf64-x86-64, not elf64-littleaarch64"]
    assert faults_of(library(path, old, ENTRY + "int stray;", SONAME), "linux-x64") == ["exports stray"]
    assert faults_of(library(path, old, "", SONAME), "linux-x64") == ["does not export OrtGetApiBase"]

    other = library(tmp_path / "libz.so", old, "void inflate(void) {}", "-Wl,-soname,libz.so.1")
    calls = "void {0}(void); void OrtGetApiBase(void) {{ {0}(); }}".format
    assert faults_of(library(path, old, calls("inflate"), SONAME, other), "linux-x64") == [
        "depends on libz.so.1"
    ]
    library(path, "x86_64-linux-gnu.2.28", calls("getrandom"), SONAME)
    assert faults_of(path, "linux-x64") == ["needs glibc 2.25, not 2.17"]
    assert faults_of(path, "linux-x64-musl") == ["depends on libc.so.6", "needs glibc 2.25, not musl"]


def test_mach_o_libraries(tmp_path):
    path, name = tmp_path / "libonnxruntime.1.dylib", "-Wl,-install_name,@rpath/libonnxruntime.1.dylib"
    assert faults_of(library(path, "aarch64-macos.11.0", ENTRY, name), "osx-arm64") == []
    assert "has the architecture Mach-O arm64, not" in faults_of(path, "osx-universal2")[0]
    library(path, "aarch64-macos.14.2", ENTRY + "int stray = 1;", name)
    assert faults_of(path, "osx-arm64") == ["needs macOS 14.2, not 11.0", "exports stray"]


def test_a_dll_with_other_numbers(unpacked):
    dll = unpacked("win-x64") / "lib/onnxruntime.dll"
    assert faults_of(dll, "win-arm64") == ["has the architecture COFF-x86-64, not COFF-ARM64"]
    dll.write_bytes(
        dll.read_bytes().replace(b"Provider_CPU\0", b"Provider_CPX\0").replace(b"KERNEL32", b"LIBGCC32")
    )
    assert faults_of(dll, "win-x64") == [
        "depends on LIBGCC32.dll",
        "does not number its exports as ONNX Runtime does",
    ]


def test_an_archive_without_a_header_and_with_an_unsealed_library(unpacked, tmp_path):
    tree = unpacked("linux-x64")
    (tree / "include/lissom/ort_api.def").unlink()
    shutil.copy(tree / "lib/liblissom.a", tree / "lib/libonnxruntime.a")
    found = "\n".join(check.faults(archives.pack(tree, targets.find("linux-x64"), "1", tmp_path)))
    assert "include/lissom/ort_api.def is missing" in found
    assert "ort_c_api.h includes ort_api.def, which is missing" in found
    assert "lib/libonnxruntime.a exports " in found


def test_a_wheel_with_the_wrong_tag(artifact, tmp_path):
    wheel = artifact("*-abi3-macosx_11_0_x86_64.whl")
    found = check.faults(shutil.copy(wheel, tmp_path / wheel.name.replace("x86_64", "universal2")))
    assert len(found) == 2 and all("has the architecture" in fault for fault in found)


def test_a_jar_without_an_architecture(artifact, tmp_path):
    with zipfile.ZipFile(artifact("*.jar")) as whole, zipfile.ZipFile(tmp_path / "a.jar", "w") as jar:
        for name in whole.namelist():
            if "osx-aarch64" not in name:
                jar.writestr(name, whole.read(name))
    assert check.faults(tmp_path / "a.jar") == [
        "a.jar: ai/onnxruntime/native/osx-aarch64/libonnxruntime.dylib is missing"
    ]
