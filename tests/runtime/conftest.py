import pytest


@pytest.fixture(params=[False, True], ids=["as written", "rewritten"])
def rewrite(request):
    return request.param
