"""Writing outputs: whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lissom import _engine
from lissom.workbench import models
from lissom.workbench.errors import InputError


def check_output(path: Path, model: Path | None = None, inputs: Iterable[Path] = ()) -> None:
    """Call this before the work. It refuses any name for the model, its external data or an input."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    for source in (*inputs, *(models.files(model) if model else ())):
        if source.exists() and path.samefile(source):
            raise InputError(f"will not write over the input {source}")


def keep_permissions(old: Path, new: Path) -> None:
    """Gives a file that will replace another the same permissions, if that exists."""
    if old.is_file():
        _engine.copy_permissions(os.fsencode(old), os.fsencode(new))


@contextmanager
def replacing(
    path: Path, model: Path | None = None, inputs: Iterable[Path] = (), companion: Path | None = None
) -> Iterator[Path]:
    """Gives a path to write to. That file takes the place of `path` if the block ends without an error.

    It is private until it gets the permissions of what it replaces, or else of `companion`, if one exists.
    """
    check_output(path, model, inputs)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    old = companion if companion and not path.exists() else path
    try:
        partial.touch(0o600 if old.exists() else 0o666, exist_ok=False)
        if os.name == "nt":  # where a mode hides nothing
            keep_permissions(old, partial)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        keep_permissions(old, partial)
        partial.replace(path)
    except OSError as error:
        if error.filename not in (None, partial, str(partial)):
            raise
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
