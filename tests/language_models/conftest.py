import pytest
from filelock import FileLock

from bench.cache import CACHE
from bench.corpus import call, environment
from language_models.cases import folder


@pytest.fixture(scope="module")
def selected(request):
    """The parameters of this module's tests that are to run. Their cases are exported, in one process."""
    items = [item for item in request.session.items if item.module is request.module]
    parameters = [item.callspec.params for item in items]
    python = environment("corpus")
    with FileLock(CACHE / "language-models.lock"):
        if missing := sorted({each["case"] for each in parameters if not folder(each["case"]).exists()}):
            call(python, "-m", "tests.language_models.export", *missing)
    return parameters
