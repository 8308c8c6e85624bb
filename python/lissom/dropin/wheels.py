"""Writing the shim's wheels."""

import base64
import hashlib
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

import lissom
from lissom.dropin.files import standin_files
from lissom.dropin.ort_tools import Tools
from lissom.dropin.pins import MAIN
from lissom.workbench.files import replacing


def write_shim(folder: Path, versions: Mapping[str, Version], tools: Tools | None) -> Path:
    """Returns the wheel named onnxruntime. It requires an empty wheel, beside it, for each other name.

    An installer takes requirements first, so it removes those builds' files before it writes the shim's.
    """
    label = f"lissom.{lissom.__version__}".replace("+", ".")
    fields = [f"Requires-Dist: lissom=={lissom.__version__}"]
    for name, version in versions.items():
        if name != MAIN:
            empty = _write_wheel(folder, name, f"{version}+{label}", "any", [], {}, {})
            fields.append(f"Requires-Dist: {name} @ {empty.as_uri()}")
    files = {name: path.read_bytes() for name, path in standin_files().items()}
    files["capi/build_and_package_info.py"] = _lines(
        f'package_name = "{MAIN}"', f'__version__ = "{versions[MAIN]}"'
    )
    about = {}
    if tools:
        label += f".tools.{tools.version}"  # pip would not replace a shim of the same version that has none
        files |= tools.files
        fields += [f"Provides-Extra: {extra}" for extra in tools.extras]
        fields += [f"Requires-Dist: {requirement}" for requirement in tools.requirements]
        fields += [
            "",
            f"The packages quantization, tools and transformers are ONNX Runtime {tools.version}'s.",
        ]
        fields += ["onnxruntime/LICENSE and onnxruntime/ThirdPartyNotices.txt apply to them."]
        about = {"entry_points.txt": tools.entry_points.encode()} if tools.entry_points else {}
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return _write_wheel(folder, MAIN, f"{versions[MAIN]}+{label}", platform, fields, files, about)


def _write_wheel(
    folder: Path,
    name: str,
    version: str,
    platform: str,
    fields: Sequence[str],
    package: Mapping[str, bytes],
    about: Mapping[str, bytes],
) -> Path:
    """`fields` end the metadata. `package` and `about` are the files in onnxruntime/ and in .dist-info/."""
    stem, tag = f"{name.replace('-', '_')}-{version}", f"py3-none-{platform}"
    info = f"{stem}.dist-info"
    files = {f"{MAIN}/{path}": content for path, content in package.items()}
    files |= {f"{info}/{path}": content for path, content in about.items()}
    files[f"{info}/METADATA"] = _lines(
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        "Summary: Lissom under ONNX Runtime's name. This is not Microsoft's package.",
        "Classifier: Private :: Do Not Upload",
        *fields,
    )
    files[f"{info}/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Generator: lissom", "Root-Is-Purelib: false", f"Tag: {tag}"
    )
    records = [f"{path},sha256={_digest(content)},{len(content)}" for path, content in files.items()]
    files[f"{info}/RECORD"] = _lines(*records, f"{info}/RECORD,,")
    wheel = folder.absolute() / f"{stem}-{tag}.whl"
    with replacing(wheel) as partial, zipfile.ZipFile(partial, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)  # dated 1980, so that equal wheels are equal files
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
