import pytest

from ort.abi import lissom_api


@pytest.fixture
def ort():
    return lissom_api()
