"""`lissom shim`: a wheel named onnxruntime, which satisfies the packages that require it."""

import base64
import hashlib
import importlib.metadata
import io
import shlex
import sys
import sysconfig
import zipfile
from pathlib import Path
from typing import Annotated

import typer

import lissom
from lissom.cli import terminal
from lissom.cli.standin_files import standin_files
from lissom.workbench.files import replacing


def shim(
    folder: Annotated[Path, typer.Argument(help="Where to write the wheel.", file_okay=False)] = Path(),
) -> None:
    """Build a local wheel named onnxruntime that depends on Lissom, and print its path."""
    if owners := _other_owners():
        raise FileExistsError(
            f"the package onnxruntime belongs to {', '.join(owners)}, whose files the shim would overwrite. "
            f"First run: pip uninstall {shlex.join(owners)}"
        )
    version = f"{lissom.get_version_string()}+lissom.{lissom.__version__}"
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder.absolute() / f"onnxruntime-{version}-{tag}.whl"
    with replacing(wheel) as partial:
        partial.write_bytes(_archive(version, tag))
    print(wheel)
    if sys.stdout.isatty():
        terminal.complain("note", f"install it with: pip install {shlex.quote(str(wheel))}")


def _other_owners() -> list[str]:
    """pip removes a distribution named onnxruntime before it installs the shim, but not onnxruntime-gpu."""
    return sorted(
        {
            distribution.name
            for distribution in importlib.metadata.distributions()
            if "\nonnxruntime/" in "\n" + (distribution.read_text("RECORD") or "")
            and distribution.name.lower() != "onnxruntime"
        }
    )


def _archive(version: str, tag: str) -> bytes:
    info = f"onnxruntime-{version}.dist-info"
    files = {f"onnxruntime/{name}": path.read_bytes() for name, path in standin_files().items()}
    files[f"{info}/METADATA"] = _fields(
        "Metadata-Version: 2.1",
        "Name: onnxruntime",
        f"Version: {version}",
        "Summary: Lissom under ONNX Runtime's name. This is not Microsoft's package.",
        "Classifier: Private :: Do Not Upload",
        f"Requires-Dist: lissom=={lissom.__version__}",
    )
    files[f"{info}/WHEEL"] = _fields(
        "Wheel-Version: 1.0", "Generator: lissom", "Root-Is-Purelib: false", f"Tag: {tag}"
    )
    records = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[f"{info}/RECORD"] = _fields(*records, f"{info}/RECORD,,")
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, so that equal wheels are equal files
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _fields(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
