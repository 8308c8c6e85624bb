"""Writing a model, which may be two files, and trying it out before it takes its place."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lissom.workbench import files, models
from lissom.workbench.errors import InputError


class Stage:
    def __init__(self, folder: Path, output: Path, protected: list[Path]) -> None:
        self.model = folder / output.name
        """Where to write. Data that does not fit in it goes to the same name with ".data" added."""
        self.scratch = folder / f"scratch-{output.name}"
        """For a draft."""
        self._output, self._protected = output, protected

    def size(self) -> int:
        return sum(part.stat().st_size for part in self._parts())

    def commit(self) -> None:
        for part in self._parts():
            target = self._output.with_name(part.name)
            with files.replacing(target, None, self._protected, self._output) as partial:
                files.keep_permissions(partial, part)
                os.replace(part, partial)

    def _parts(self) -> list[Path]:
        data = self.model.with_name(f"{self.model.name}.data")
        return [data, self.model] if data.exists() else [self.model]


@contextmanager
def staging(output: Path, sources: Iterable[Path]) -> Iterator[Stage]:
    """Nothing is left unless the stage is committed. It refuses to replace one of the sources."""
    protected = list(sources)
    files.check_output(output, None, protected)
    if output.suffix.lower() == ".ort":
        raise InputError(
            f"cannot write {output}: this tool writes only ONNX, so choose a name that ends in .onnx"
        )
    try:
        folder = tempfile.TemporaryDirectory(".partial", ".", output.parent)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    with folder as name:
        yield Stage(Path(name), output, protected)


def stored_files(model: Path) -> list[Path]:
    """As `models.files`, which parses the model. That is spared if it cannot refer to other files."""
    try:
        with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            alone = content.find(b"\x0a\x08location") < 0
    except (OSError, ValueError):  # loading says what is wrong
        alone = True
    return [model] if alone else models.files(model)
