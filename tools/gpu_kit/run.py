"""Checks and times Lissom's hosting of WebGPU on this machine's GPU, and writes a report.

It needs Linux on x86-64, Python 3.12 and a Vulkan driver, and installs nothing. It unpacks about 700 MB
beside the report, and removes them again.
"""

import argparse
import ctypes
import os
import platform
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ARCHIVE = "contents.tar.xz"
LOADER = "libvulkan.so.1"
SECONDS_A_STEP = 30 * 60
_DEVICE_TYPES = "other", "integrated", "discrete", "virtual", "software"


class Adapter(NamedTuple):
    name: str
    kind: str


class Step(NamedTuple):
    title: str
    outcome: str
    seconds: float
    output: str


def vulkan_adapters(loader: ctypes.CDLL) -> list[Adapter]:
    """Discrete GPUs first, as WebGPU prefers them."""
    create_info = struct.pack("i60x", 1)  # VkInstanceCreateInfo, with no layer or extension
    instance, count, devices = ctypes.c_void_p(), ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)) != 0:
        return []
    if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) < 0:
        count.value = 0
    adapters = []
    for device in devices[: count.value]:
        properties = ctypes.create_string_buffer(4096)
        loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
        kind, name = struct.unpack_from("16xi256s", properties)
        adapters.append(Adapter(name.partition(b"\0")[0].decode(), _DEVICE_TYPES[kind]))
    loader.vkDestroyInstance(instance, None)
    return sorted(adapters, key=lambda each: (each.kind == "software", each.kind != "discrete"))


def find_loader(root: Path, variables: dict[str, str]) -> ctypes.CDLL:
    """The system's, or else the kit's, which `variables` then give to the steps too."""
    try:
        return ctypes.CDLL(LOADER)
    except OSError:
        folders = variables.get("LD_LIBRARY_PATH"), str(root / "vulkan")
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        return ctypes.CDLL(str(root / "vulkan" / LOADER))


def run_step(title: str, arguments: list[str], root: Path, variables: dict[str, str]) -> Step:
    print(f"{title}: ", end="", flush=True)
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+", errors="replace", dir=root) as log:
        command = [sys.executable, "-s", *arguments]
        try:
            done = subprocess.run(
                command, cwd=root, env=variables, stdout=log, stderr=log, timeout=SECONDS_A_STEP
            )
            outcome = "passed" if done.returncode == 0 else f"FAILED with status {done.returncode}"
        except subprocess.TimeoutExpired:
            outcome = "FAILED to end in time"
        log.seek(0)
        step = Step(title, outcome, time.perf_counter() - started, log.read().strip())
    print(f"{outcome} in {step.seconds:.0f} s")
    return step


def report(facts: dict[str, str], steps: list[Step]) -> str:
    lines = ["# Lissom on a GPU", "", *(f"- {name}: {fact}" for name, fact in facts.items())]
    lines += ["", "| step | outcome | seconds |", "|---|---|--:|"]
    lines += [f"| {step.title} | {step.outcome} | {step.seconds:.0f} |" for step in steps]
    for step in steps:
        lines += ["", f"## {step.title}", "", "```", step.output, "```"] if step.output else []
    return "\n".join([*lines, ""])


def run_kit(root: Path, asked: argparse.Namespace) -> bool:
    """Writes the report after each step, so that a machine that is lost midway leaves one."""
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(
            str(root / name) for name in ("python", ".", ".cache/plugins/packages")
        ),
        "LISSOM_CACHE": str(root / ".cache"),
        "LISSOM_TEST_GPU": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "COLUMNS": "120",
    }
    adapters = vulkan_adapters(find_loader(root, variables))
    if not adapters:
        sys.exit(
            "error: Vulkan finds no device. Install the GPU's Vulkan driver, or name it in VK_ICD_FILENAMES"
        )
    if adapters[0].kind == "software":
        if not asked.software:
            sys.exit(f"error: Vulkan has no GPU, only {adapters[0].name}. To use that, add --software")
        variables["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    facts = {
        "kit": (root / "version.txt").read_text(),
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "Vulkan": "; ".join(f"{each.name} ({each.kind})" for each in adapters),
        "models": "real graphs, whose large weights are drawn at random",
    }
    checks = "tests/providers/test_published.py", "-m", "provider", "-k", "webgpu"
    plan = {
        "Drawing the models": ["-m", "tools.gpu_kit.weights", "sketches", ".cache/corpus"],
        "Devices": ["-m", "lissom", "devices"],
        "Checks": ["-m", "pytest", *checks, "-rA", "--durations=0"],
        "Times": ["-m", "bench.hosting", "--gpu", adapters[0].name, *asked.cases],
    }
    steps: list[Step] = []
    for title, arguments in plan.items():
        steps.append(run_step(title, arguments, root, variables))
        (root / "report.md").write_text(report(facts, steps))
        (root / "report.md").replace(asked.output / "report.md")
    if (root / "build/results").exists():
        shutil.copytree(root / "build/results", asked.output / "results", dirs_exist_ok=True)
    print(f"wrote {asked.output / 'report.md'}")
    return all(step.outcome == "passed" for step in steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="time only these models")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report"), metavar="FOLDER")
    parser.add_argument("--software", action="store_true", help="accept a Vulkan driver that runs on the CPU")
    asked = parser.parse_args()
    if (sys.platform, platform.machine(), sys.version_info[:2]) != ("linux", "x86_64", (3, 12)):
        sys.exit("error: the kit's packages are for Python 3.12 on Linux x86-64")
    asked.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=asked.output) as root:
        with tarfile.open(Path(__file__).with_name(ARCHIVE), "r:xz") as contents:
            contents.extractall(root, filter="data")
        passed = run_kit(Path(root).resolve(), asked)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
