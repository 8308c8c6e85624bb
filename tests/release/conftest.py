import os
import shutil
from pathlib import Path

import pytest

from bench.cache import ROOT

DIST = Path(os.environ.get("LISSOM_DIST") or ROOT / "dist")


@pytest.fixture(scope="session")
def artifact():
    """The newest file in dist/ that matches a pattern."""

    def find(pattern):
        found = sorted(DIST.glob(pattern), key=os.path.getmtime)
        return found[-1] if found else pytest.fail(f"{DIST} has no {pattern}: run make dist", pytrace=False)

    return find


@pytest.fixture
def unpacked(artifact, tmp_path):
    """The folder of a target's C archive."""

    def unpack(target):
        archive = artifact(f"lissom-{target}-[0-9]*")
        shutil.unpack_archive(archive, tmp_path)
        return tmp_path / archive.stem

    return unpack
