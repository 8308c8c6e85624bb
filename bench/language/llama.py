"""llama.cpp from Debian testing, unpacked into the cache with the C library that it needs.

Nothing is installed. Debian's build has kernels for each generation of CPUs, and conda-forge's has none.
"""

import functools
import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.environments import installed

_SUITE, _KEYS = "forky", "/usr/share/keyrings/debian-archive-keyring.gpg"
_PACKAGES = "libllama0 libllama-dev libggml0 libggml-dev libc6 libgcc-s1 libgomp1 libstdc++6"
_DRIVER = Path(__file__).with_name("llama_driver.cpp")


@dataclass(frozen=True)
class Llama:
    version: str
    command: tuple[str | Path, ...]  # starts the driver


@functools.cache
def find() -> Llama | None:
    """None, after saying why, where it cannot be had."""
    try:
        return _prepare()
    except (OSError, LookupError, subprocess.CalledProcessError) as error:
        cause = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error
        print(
            f"llama.cpp's columns stay empty. It needs Debian's apt-get, and a mirror with {_SUITE}: {cause}",
            file=sys.stderr,
        )
        return None


def _prepare() -> Llama:
    root = installed("llama.cpp", [_SUITE, *_PACKAGES.split()], _unpack)
    version = (root / "version.txt").read_text()
    library = _first(root, "usr/lib/*/libllama.so.*")

    def compile_driver(folder: Path) -> None:
        folder.mkdir()
        # The libraries need symbols of their own C library, which is used only at run time.
        flags = "-std=c++20", "-O1", f"-I{root}/usr/include", "-Wl,--allow-shlib-undefined"
        libraries = library, _first(library.parent, "libggml.so.*")
        _run(os.environ.get("CXX", "c++"), *flags, _DRIVER, *libraries, "-o", folder / "driver")

    built = installed(
        "llama-driver", [version, hashlib.sha256(_DRIVER.read_bytes()).hexdigest()], compile_driver
    )
    loader = _first(library.parent, "ld-linux*"), "--library-path", library.parent
    return Llama(version, (*loader, built / "driver", _first(library.parent, "ggml/*/libggml-cpu*").parent))


def _unpack(folder: Path) -> None:
    """With an apt of its own, which takes only the mirror's address from the system's."""
    sources = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirrors = [address for address in sources.split() if "security" not in address]
    if not mirrors:
        raise LookupError("apt has no sources")
    for name in "lists/partial", "none":
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYS}] {mirrors[0]} {_SUITE} main\n")
    settings = {
        "Dir::State::lists": folder / "lists",
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder,
        "Dir::Etc::sourcelist": folder / "sources.list",
        "Dir::Etc::sourceparts": folder / "none",
        "APT::Sandbox::User": "root",  # its own user may not be able to write to the cache
    }
    apt = "apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())
    _run(*apt, "update")
    _run(*apt, "download", *_PACKAGES.split(), folder=folder)
    version = _run("dpkg-deb", "--field", _first(folder, "libllama0_*.deb"), "Version")
    (folder / "version.txt").write_text(version.strip())
    for package in folder.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, folder)
        package.unlink()


def _first(folder: Path, pattern: str) -> Path:
    if not (found := sorted(folder.glob(pattern))):
        raise LookupError(f"{folder} has no {pattern}")
    return found[0]


def _run(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, check=True, cwd=folder, capture_output=True, text=True).stdout
