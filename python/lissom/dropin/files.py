"""The files with which Lissom takes ONNX Runtime's place."""

import sys
from pathlib import Path

import lissom

PACKAGE = Path(lissom.__file__).absolute().parent


def c_library() -> Path:
    names = {"darwin": "libonnxruntime.1.dylib", "win32": "onnxruntime.dll"}
    path = PACKAGE / "lib" / names.get(sys.platform, "libonnxruntime.so.1")
    if not path.is_file():
        raise FileNotFoundError(f"this installation of Lissom lacks its C library, {path}")
    return path


def auditor() -> Path | None:
    """The library that redirects glibc's dynamic linker. Other systems have none."""
    path = PACKAGE / "lib" / "liblissom_redirect.so"
    return path if path.is_file() else None


def standin_files() -> dict[str, Path]:
    """The files of a package named onnxruntime, by their paths inside it."""
    folder = PACKAGE / "standin"
    sources = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.py"))}
    return sources | {f"capi/{c_library().name}": c_library()}
