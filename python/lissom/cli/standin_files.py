"""The files with which Lissom takes ONNX Runtime's place."""

import sys
from pathlib import Path

import lissom

PACKAGE = Path(lissom.__file__).absolute().parent


def built_file(name: str) -> Path:
    path = PACKAGE / "lib" / name
    if not path.is_file():
        raise FileNotFoundError(
            f"this installation of Lissom lacks {path}: it is built only for Linux with glibc"
        )
    return path


def c_library() -> Path:
    names = {"darwin": "libonnxruntime.1.dylib", "win32": "onnxruntime.dll"}
    return built_file(names.get(sys.platform, "libonnxruntime.so.1"))


def standin_files() -> dict[str, Path]:
    """The files of a package named onnxruntime, by their paths inside it."""
    folder = PACKAGE / "standin"
    sources = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.py"))}
    return sources | {f"capi/{c_library().name}": c_library()}
