"""The C archives, and the jar that holds their shared libraries."""

import shutil
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from lissom.targets import Target

from .build import Build
from .static_library import seal
from .trees import files_in, write_notices

# Where ONNX Runtime's Java binding looks for each target's library, under ai/onnxruntime/native.
JAR_ENTRIES = {
    "linux-x64": "linux-x64/libonnxruntime.so",
    "linux-aarch64": "linux-aarch64/libonnxruntime.so",
    "osx-arm64": "osx-aarch64/libonnxruntime.dylib",
    "osx-x86_64": "osx-x64/libonnxruntime.dylib",
    "win-x64": "win-x64/onnxruntime.dll",
}
JAR_FOLDER = "ai/onnxruntime/native"


def stage(build: Build, tree: Path) -> None:
    build.install("package", tree)
    engine = (tree / "lib" / "libonnxruntime.a").rename(tree / "lib" / "liblissom.a")
    seal(build, engine, tree / "lib" / "libonnxruntime.a")
    shutil.copy(Path(__file__).with_name("lissom-config.cmake"), tree / "lib" / "cmake" / "lissom")
    write_notices(tree / "ThirdPartyNotices.txt", build.target)


def pack(tree: Path, target: Target, version: str, folder: Path) -> Path:
    name = f"lissom-{target.name}-{version}"
    if target.system == "Windows":
        with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files_in(tree):
                archive.write(file, name / file.relative_to(tree))
        return folder / f"{name}.zip"

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(folder / f"{name}.tgz", "w:gz", compresslevel=6) as tar:
        tar.add(tree, name, filter=anonymous)
    return folder / f"{name}.tgz"


def pack_jar(trees: Mapping[Target, Path], version: str, folder: Path) -> Path:
    """From the trees of the targets in JAR_ENTRIES. The JNI layer stays ONNX Runtime's, in its own jar."""
    path = folder / f"lissom-natives-{version}.jar"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as jar:
        manifest = [
            "Manifest-Version: 1.0",
            "Implementation-Title: Lissom",
            f"Implementation-Version: {version}",
        ]
        jar.writestr("META-INF/MANIFEST.MF", "\r\n".join([*manifest, "", ""]))
        for target, tree in trees.items():
            if target.name in JAR_ENTRIES:
                jar.write(tree / "lib" / target.shared_library, f"{JAR_FOLDER}/{JAR_ENTRIES[target.name]}")
            if target.name == "win-x64":  # its notices cover the others'
                jar.write(tree / "LICENSE", "META-INF/LICENSE")
                jar.write(tree / "ThirdPartyNotices.txt", "META-INF/ThirdPartyNotices.txt")
    return path
