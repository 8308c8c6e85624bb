"""The rows in Parquet and .npy files, read a few at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lissom.workbench.batching import columns
from lissom.workbench.errors import InputError

_Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = _Path | Sequence[_Path] | Mapping[str, _Path]
"""Parquet files or folders of them, and .npy files, each as FILE or COLUMN=FILE."""

_PIECE_ROWS = 1 << 14


class Piece(NamedTuple):
    """Consecutive rows, and where they lie."""

    start: int
    stop: int
    file: Path | None = None
    row_groups: Sequence[int] = ()
    skipped: int = 0
    """The rows of those groups that come before `start`."""


class Dataset:
    """The Parquet files follow one another, and each .npy file is one more column beside them."""

    def __init__(self, data: Data) -> None:
        self.files: list[Path] = []
        self.pieces: list[Piece] = []
        self.numbering: str | None = None
        """If set, a first column of this name holds each row's number."""
        self._schema: pa.Schema | None = None
        self._arrays: dict[str, Path] = {}
        for name, path in _sources(data):
            if path.suffix == ".npy":
                self._add_array(name or path.stem, path.absolute())
            elif name:
                raise InputError(f"only a .npy file can be named as a column, not {path}")
            else:
                for file in _parquet_files(path):
                    self._add_parquet(file.absolute())
        if not self.files:
            raise InputError("no data was given")
        self._line_up()

    @property
    def rows(self) -> int:
        return self.pieces[-1].stop if self.pieces else 0

    def name_lone_array(self, name: str) -> None:
        """One .npy file need not be named after the only input of a model."""
        if len(self._arrays) == 1 and name not in self.empty().column_names:
            self._arrays = {name: next(iter(self._arrays.values()))}

    def empty(self) -> pa.Table:
        return self._completed(
            None if self._schema is None else pa.Table.from_batches([], self._schema), 0, 0
        )

    def tables(self, rows: int, pieces: Sequence[Piece] | None = None) -> Iterator[pa.Table]:
        """In order, each of at most so many rows."""
        for piece in self.pieces if pieces is None else pieces:
            if not piece.file:
                for start in range(piece.start, piece.stop, rows):
                    yield self._completed(None, start, min(start + rows, piece.stop))
                continue
            start = piece.start - piece.skipped
            with _reading(piece.file), _open(piece.file) as file:
                for batch in file.iter_batches(rows, piece.row_groups, use_threads=False):
                    first, stop = max(start, piece.start), min(start + len(batch), piece.stop)
                    if first < stop:
                        yield self._completed(
                            pa.Table.from_batches([batch[first - start : stop - start]]), first, stop
                        )
                    if (start := start + len(batch)) >= piece.stop:
                        break

    def split(self, rows: int) -> list[Piece]:
        """Pieces of at most so many rows. One that starts within a row group must decode the rows before."""
        return [
            piece._replace(start=start, stop=min(start + rows, piece.stop), skipped=start - piece.start)
            for piece in self.pieces
            for start in range(piece.start, piece.stop, rows)
        ]

    def _completed(self, table: pa.Table | None, start: int, stop: int) -> pa.Table:
        named = {self.numbering: pa.array(np.arange(start, stop))} if self.numbering else {}
        if table is not None:
            named |= zip(table.column_names, table.columns, strict=True)
        for name, path in self._arrays.items():
            with _reading(path):  # mapped anew each time, so that its pages do not pile up
                named[name] = columns.from_array(np.array(_mapped(path)[start:stop]))
        return pa.table(named)

    def _add_array(self, name: str, path: Path) -> None:
        if name in self._arrays:
            raise InputError(f"both {self._arrays[name]} and {path} would be the column '{name}'")
        with _reading(path):
            if _mapped(path).ndim == 0:
                raise InputError(f"{path} holds one value, not rows")
        self._arrays[name] = path
        self.files.append(path)

    def _add_parquet(self, path: Path) -> None:
        with _reading(path), _open(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        if self._schema is None:
            self._schema = schema
        elif (schema.names, schema.types) != (self._schema.names, self._schema.types):
            raise InputError(f"{path} has other columns or types than the Parquet files before it")
        self.files.append(path)
        for group in range(metadata.num_row_groups):
            rows, last = metadata.row_group(group).num_rows, self.pieces[-1] if self.pieces else None
            if last and group and last.stop - last.start + rows <= _PIECE_ROWS:
                self.pieces[-1] = Piece(
                    last.start, last.stop + rows, path, range(last.row_groups[0], group + 1)
                )
            else:
                self.pieces.append(Piece(self.rows, self.rows + rows, path, [group]))

    def _line_up(self) -> None:
        counts = {path: len(_mapped(path)) for path in self._arrays.values()}
        if self._schema is None:
            rows = next(iter(counts.values()))
            self.pieces = [Piece(i, min(i + _PIECE_ROWS, rows)) for i in range(0, rows, _PIECE_ROWS)]
        for path, count in counts.items():
            if count != self.rows:
                raise InputError(f"{path} has {count} rows, and the rest of the data {self.rows}")
        names = [*(() if self._schema is None else self._schema.names), *self._arrays]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the data has two columns '{name}'")


def _sources(data: Data) -> Iterator[tuple[str, Path]]:
    if isinstance(data, Mapping):
        yield from ((name, Path(path)) for name, path in data.items())
        return
    for item in [data] if isinstance(data, str | os.PathLike) else data:
        source = os.fspath(item)
        name, equals, rest = source.partition("=")
        named = equals and rest.endswith(".npy") and not Path(source).exists()
        yield (name, Path(rest)) if named else ("", Path(source))


def _parquet_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Writers keep drafts and earlier versions under such names as _temporary and .ipynb_checkpoints.
    found = sorted(
        file
        for file in path.rglob("*.parquet")
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"the folder {path} has no .parquet files")
    return found


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)  # so no row group is read whole


def _mapped(path: Path) -> np.ndarray:
    return np.lib.format.open_memmap(path, "r")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, pa.ArrowException) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"cannot read {path}: {reason}") from None
