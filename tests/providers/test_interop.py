"""Lending a plug-in the memory and semaphores of a graphics API, on Lissom and on ONNX Runtime."""

import ctypes as c
from pathlib import Path

import numpy as np
import pytest

from ort.abi import INVALID_ARGUMENT, NOT_IMPLEMENTED, Handle, Size, compile_c, refused, sizes
from ort.behaviour.front_ends import front_end
from support import assert_same, ramp

VERSION, HOST_MEMORY, FILE_DESCRIPTOR, VULKAN = 25, 4, 3, 2


def descriptor(kind, *fields):
    """Each begins with a version and an enumeration, and its other members are of a pointer's size."""
    return (c.c_uint64 * (1 + len(fields)))(VERSION | kind << 32, *fields)


@pytest.fixture(scope="module", params=["c", "oracle-c"])
def host(request, tmp_path_factory):
    """The API, the plug-in's library, the CPU's device and the plug-in's."""
    api, path = front_end(request.param).api, tmp_path_factory.mktemp("interop") / "vendor.so"
    compile_c(Path(__file__).with_name("mock_vendor.c"), path, "-shared", "-fPIC", "-DIMPORTS")
    api.RegisterExecutionProviderLibrary(api.env, "Vendor", path)
    address, count = api.GetEpDevices(api.env, Handle, Size)
    devices = {
        c.string_at(api.EpDevice_EpName(each)): each for each in (Handle * count).from_address(address)
    }
    yield api, c.CDLL(path), devices[b"CPUExecutionProvider"], devices[b"Vendor"]
    api.UnregisterExecutionProviderLibrary(api.env, "Vendor")


def test_memory_and_semaphores_reach_the_plug_in(host):
    api, library, _, device = host
    importer = api.CreateExternalResourceImporterForDevice(device, Handle)
    assert [api.CanImportMemory(importer, kind, c.c_bool) for kind in (HOST_MEMORY, FILE_DESCRIPTOR)] == [
        True,
        False,
    ]
    image, shape = ramp(3, 4), sizes(2, 4)
    with refused(INVALID_ARGUMENT, "not the host's"):
        api.ImportMemory(importer, descriptor(FILE_DESCRIPTOR, 0, 0, 0), Handle)
    memory = api.ImportMemory(importer, descriptor(HOST_MEMORY, image.ctypes.data, image.nbytes, 0), Handle)
    tensor = api.CreateTensorFromMemory(importer, memory, descriptor(1, c.addressof(shape), 2, 16), Handle)
    assert_same([api.array(tensor)], [image[1:]])

    counter, stream = np.zeros(1, np.uint64), c.create_string_buffer(1)  # which only the plug-in would read
    semaphore = api.ImportSemaphore(importer, descriptor(2, counter.ctypes.data), Handle)
    api.SignalSemaphore(importer, semaphore, stream, 1 << 40)
    assert counter[0] == 1 << 40 and not api.CanImportSemaphore(importer, 2, c.c_bool)
    with refused(NOT_IMPLEMENTED, "(?i)semaphore"):
        api.WaitSemaphore(importer, semaphore, stream, 1)

    live = c.c_int.in_dll(library, "live_objects")
    assert live.value == 3
    api.ReleaseValue(tensor)
    api.ReleaseExternalSemaphoreHandle(semaphore)
    api.ReleaseExternalMemoryHandle(memory)
    api.ReleaseExternalResourceImporter(importer)
    assert live.value == 0


def test_a_device_joins_a_graphics_api_but_the_cpu_does_not(host):
    api, library, cpu, device = host
    joined = c.c_int.in_dll(library, "graphics_api")
    api.InitGraphicsInteropForEpDevice(device, descriptor(VULKAN, 0, 0))
    assert joined.value == VULKAN
    api.DeinitGraphicsInteropForEpDevice(device)
    assert joined.value == 0
    assert api.CreateExternalResourceImporterForDevice(cpu, Handle) is None
    with refused(NOT_IMPLEMENTED, "(?i)graphics"):
        api.InitGraphicsInteropForEpDevice(cpu, descriptor(VULKAN, 0, 0))
