import ctypes
import gc

import pytest

import lissom
from providers.example import EXAMPLE, copy_of_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return copy_of_library(tmp_path_factory.mktemp("provider"))


@pytest.fixture
def example(library):
    """Registers the example plug-in. Afterwards, all its memory must have been freed."""
    lissom.register_execution_provider_library(EXAMPLE, library)
    count_buffers = ctypes.CDLL(library).ExampleBufferCount
    before = count_buffers()
    yield count_buffers
    lissom.unregister_execution_provider_library(EXAMPLE)
    if count_buffers() > before:
        gc.collect()
    assert count_buffers() <= before


@pytest.fixture(params=["kernels", "compile"])
def mode(request, example):
    return request.param
