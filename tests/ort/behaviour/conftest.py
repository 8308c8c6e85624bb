import pytest

from ort.behaviour.front_ends import front_end


@pytest.fixture(params=["python", "c"])
def ort(request):
    return front_end(request.param)
