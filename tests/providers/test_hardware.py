"""Finding and numbering GPUs, on imitations of /sys, /dev and NVIDIA's driver."""

import json
import sys
from pathlib import Path

import pytest

from bench.cache import ROOT
from ort.abi import compile_c
from support.commands import PACKAGES, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates /sys and /dev")

NVIDIA, PARAVIRTUAL = "0x030200 0x10de", "0x030200 0x1414"
DRIVER = "usr/lib/wsl/lib/libcuda.so.1"
WSL = {"4f2a:00:00.0": PARAVIRTUAL, "dev/dxg": ""}
FROM_DRIVER = ["NVIDIA GPU 0000:2b:00.0", "NVIDIA GPU 0000:2a:00.0"]


def library(name, path, *flags):
    return compile_c(Path(__file__).with_name(f"{name}.c"), path, "-shared", "-fPIC", *flags)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return library("mock_cuda", tmp_path_factory.mktemp("driver") / "libcuda.so.1")


@pytest.fixture
def on_machine(tmp_path, driver):
    """Runs a program where the files are: PCI devices with their class and vendor, and other paths."""

    def run(files, program, **variables):
        for name, numbers in files.items():
            path = tmp_path / ("sys/bus/pci/devices" if numbers else "") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(driver) if name == DRIVER else path.mkdir()
            for key, number in zip(("class", "vendor"), numbers.split(), strict=False):
                (path / key).write_text(number + "\n")
        # A real driver on this machine must not answer.
        variables = {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": f"{PACKAGES}:{ROOT}/tests"} | variables
        done = python("-c", f"import json\n{program}", LISSOM_DEVICE_ROOT=str(tmp_path), **variables)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


DESCRIBE = "import lissom; print(json.dumps([each.description for each in lissom.get_hardware_devices()]))"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"0000:01:00.0": NVIDIA, "0000:00:0b.0": "0x120000 0x8086", "dev/nvidiactl": "", DRIVER: "",
          "0000:03:00.0": "0x030000 0x1a03", "0000:04:00.0": "0x020000 0x8086"},
         ["Intel NPU 0000:00:0b.0", "NVIDIA GPU 0000:01:00.0"]),
        ({"dev/nvhost-gpu": "", "dev/fastrpc-cdsp": ""}, ["NVIDIA GPU", "Qualcomm NPU"]),
        (WSL | {DRIVER: ""}, FROM_DRIVER),
        (WSL, ["GPU"]),
        ({"0000:00:08.0": "0x030000 0x1414"}, []),
    ],
    ids=["server", "board", "wsl-nvidia", "wsl-other", "hyper-v"],
)  # fmt: skip
def test_hardware_is_discovered(on_machine, files, expected):
    assert on_machine(files, DESCRIBE, LISSOM_CPU_VENDOR="intel") == [["Intel CPU", *expected]]


def test_a_sandbox_has_the_driver_on_the_linkers_path(on_machine, driver):
    files = {"0000:00:02.0": "0x030000 0x8086", "dev/nvidiactl": ""}
    (found,) = on_machine(files, DESCRIBE, LD_LIBRARY_PATH=str(driver.parent))
    assert found[1:] == ["Intel GPU 0000:00:02.0", *FROM_DRIVER]


START = """
import lissom
def start(**how):
    try:
        lissom.InferenceSession(lissom.datasets.get_example("mul_1.onnx"), **how)
    except lissom.Error as error:
        print(json.dumps(str(error).rpartition(": ")[2]))
for own in {}, {"device_id": 1}:
    start(providers=[("Vendor", own)])
options = lissom.SessionOptions()
devices = [each for each in lissom.get_ep_devices() if each.ep_name == "Vendor"]
options.add_provider_for_devices(devices[:1], {"device_id": "5"})
start(sess_options=options)
"""


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        (WSL | {DRIVER: ""}, [], [("2b", "none"), ("2a", "none"), ("2b", 5)]),
        ({"0000:2a:00.0": NVIDIA, "0000:2b:00.0": NVIDIA}, ["-DNUMBERED"], [("2b", 0), ("2a", 1), ("2a", 5)]),
    ],
    ids=["by address", "by its own numbers"],
)
def test_a_plug_in_gets_the_device_in_place_of_the_number_that_chose_it(
    on_machine, tmp_path, files, flags, expected
):
    plugin = library("mock_vendor", tmp_path / "vendor.so", *flags)
    given = on_machine(files, START, LISSOM_PROVIDER_PATH=str(plugin))
    assert given == [f"given 0000:{bus}:00.0 and device_id {number}" for bus, number in expected]


CURRENT = """
import ctypes
from ort.abi import Status, lissom_api
api = lissom_api()
for call in lambda: None, lambda: api.SetCurrentGpuDeviceId(1), lambda: api.SetCurrentGpuDeviceId(2):
    try:
        call()
        print(api.GetCurrentGpuDeviceId(ctypes.c_int))
    except Status as status:
        print(json.dumps([status.code, str(status)]))
"""


def test_the_current_gpu_is_the_drivers(on_machine):
    refusal = [2, "SetCurrentGpuDeviceId: CUDA has 2 GPUs, and none with the number 2"]
    assert on_machine({DRIVER: ""}, CURRENT) == [0, 1, refusal]
