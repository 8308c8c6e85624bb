"""A file that is written over keeps its permissions, and its draft is no less private."""

import os
import stat
import struct
import sys

import onnx
import pytest

import lissom
from lissom.slim.folder import publish
from lissom.workbench import files
from lissom.workbench.staging import staging
from support import model

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX's modes")
NEGATION = model("(float[2] x) => (float[2] y) { y = Neg(x) }")


@pytest.fixture(autouse=True)
def usual_mask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def by_the_engine(path):
    lissom.InferenceSession(
        NEGATION.SerializeToString(), lissom.SessionOptions(optimized_model_filepath=str(path))
    )


def by_a_tool(path):
    with files.replacing(path) as draft:
        onnx.save(NEGATION, draft)
        assert not path.exists() or mode_of(draft) & 0o077 == 0


def by_a_stage(path):
    with staging(path, []) as stage:
        onnx.save(NEGATION, stage.model)
        assert mode_of(stage.model.parent) == 0o700
        stage.commit()


def by_a_slim_build(path):
    (staged := path.parent / "staged").mkdir()
    onnx.save(NEGATION, staged / path.name)
    (path.parent / ".lissom-files").write_text(path.name)
    publish(staged, path.parent)


WRITERS = by_the_engine, by_a_tool, by_a_stage, by_a_slim_build


@pytest.mark.parametrize("mode", [None, 0o600, 0o400, 0o660])
@pytest.mark.parametrize("write", WRITERS)
def test_the_mode_stays(write, mode, tmp_path):
    path = tmp_path / "model.onnx"
    if mode:
        path.touch()
        path.chmod(mode)
    write(path)
    assert mode_of(path) == (mode or 0o644) and onnx.load(path).graph.node


@pytest.mark.parametrize("write", WRITERS)
def test_the_group_stays(write, tmp_path):
    others = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not others:
        pytest.skip("the user has one group")
    (path := tmp_path / "model.onnx").touch(0o640)
    os.chown(path, -1, min(others))
    write(path)
    assert (path.stat().st_gid, mode_of(path)) == (min(others), 0o640)


@pytest.mark.skipif(sys.platform != "linux", reason="spells an access list as Linux stores it")
@pytest.mark.parametrize("write", WRITERS)
def test_the_access_list_stays(write, tmp_path):
    """One other user may read. The mode then shows that right as the group's, which has none."""
    entries = (1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    (path := tmp_path / "model.onnx").touch()
    try:
        os.setxattr(path, "system.posix_acl_access", listed)
    except OSError:
        pytest.skip("the file system has no access lists")
    write(path)
    assert os.getxattr(path, "system.posix_acl_access") == listed


def test_new_data_is_as_private_as_its_model(tmp_path):
    (path := tmp_path / "model.onnx").touch(0o600)
    with staging(path, []) as stage:
        onnx.save(NEGATION, stage.model)
        stage.model.with_name("model.onnx.data").write_bytes(b"weights")
        stage.commit()
    assert mode_of(tmp_path / "model.onnx.data") == 0o600


def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(lissom.Error, match="cannot write"):
        by_the_engine(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
