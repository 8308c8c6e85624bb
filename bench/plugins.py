"""The vendors' plug-ins, and what they need to run on a machine without a GPU. All go into the cache."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from bench.cache import CACHE, ROOT
from bench.corpus import call

OPENVINO_ON_ANY_CPU = {"LISSOM_CPU_VENDOR": "intel"}
_VULKAN = "mesa-lavapipe=26.2.3", "libvulkan-loader"  # Debian 12's Mesa is too old for the plug-in


def packages() -> Path:
    """A folder for PYTHONPATH."""
    wanted = ROOT / "requirements" / "providers.txt"
    flags = "--quiet", "--no-deps", "--disable-pip-version-check"
    return _installed(
        "packages",
        wanted.read_text(),
        lambda folder: call(sys.executable, "-m", "pip", "install", *flags, "--target", folder, "-r", wanted),
    )


def software_vulkan() -> dict[str, str]:
    """The variables with which WebGPU runs on Mesa's lavapipe."""

    def install(folder: Path) -> None:
        micromamba = shutil.which("micromamba") or sys.exit("software Vulkan needs micromamba on the PATH")
        call(
            micromamba, "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *_VULKAN
        )
        (folder / "loader").mkdir()  # so that no other library of that environment replaces the system's
        (folder / "loader" / "libvulkan.so.1").symlink_to(folder / "lib" / "libvulkan.so.1")

    folder = _installed("vulkan", " ".join(_VULKAN), install)
    return {
        "VK_ICD_FILENAMES": str(next((folder / "share/vulkan/icd.d").glob("lvp_icd.*.json"))),
        "LD_LIBRARY_PATH": str(folder / "loader"),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }


def _installed(name: str, wanted: str, install: Callable[[Path], None]) -> Path:
    folder = CACHE / "plugins" / name
    record = folder / "installed.txt"
    if not record.exists() or record.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        install(folder)
        record.write_text(wanted)
    return folder
