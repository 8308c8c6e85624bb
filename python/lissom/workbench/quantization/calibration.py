"""Calibration data: reading it, and watching a model run on it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from lissom.errors import Error
from lissom.session import InferenceSession
from lissom.workbench import feeds
from lissom.workbench.errors import InputError
from lissom.workbench.progress import Progress
from lissom.workbench.quantization.ranges import Statistics

_Item: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Data: TypeAlias = _Item | Iterable[_Item]
"""Parquet, .npz and .npy files, folders of them, or feeds. Each may hold many rows."""

_SUFFIXES = (".npy", ".npz", ".parquet")


class Samples:
    """Feeds of one row each, or of as many as the model insists on. They are read once."""

    def __init__(self, data: Data, model: feeds.Signature, limit: int | None) -> None:
        self.files: list[Path] = []
        self.first: dict[str, Any] | None = None
        self.count = 0
        self._model, self._limit = model, limit
        items = [data] if isinstance(data, str | os.PathLike | Mapping) else data
        self._items = list(self._expanded(items)) if isinstance(items, Sequence) else self._expanded(items)

    def observe(
        self, session: InferenceSession, wanted: Mapping[str, Statistics], progress: Progress
    ) -> None:
        """The session has the wanted tensors among its inputs and outputs."""
        names = [value.name for value in session.get_outputs()]
        for sample in islice(self._samples(), self._limit):
            progress("calibrating", self.count, self._limit)
            try:
                values = sample | dict(zip(names, session.run(None, sample), strict=True))
            except (Error, ValueError) as error:
                reason = error.reason if isinstance(error, Error) else error
                raise InputError(f"calibration sample {self.count} cannot be run: {reason}") from None
            for name, statistics in wanted.items():
                statistics.add(np.asarray(values[name], np.float32))
            self.first, self.count = self.first or sample, self.count + 1
        if not self.count:
            raise InputError("the calibration data is empty")

    def _expanded(self, items: Iterable[_Item]) -> Iterator[Path | Mapping[str, Any]]:
        for item in items:
            if isinstance(item, Mapping):
                yield item
                continue
            path = Path(item)
            found = sorted(f for f in path.iterdir() if f.suffix in _SUFFIXES) if path.is_dir() else [path]
            self.files += found
            yield from found

    def _samples(self) -> Iterator[dict[str, Any]]:
        for item in self._items:
            if isinstance(item, Mapping):
                yield from self._rows(item)
            elif item.suffix == ".parquet":
                yield from self._parquet_rows(item)
            elif item.suffix in _SUFFIXES:
                yield from self._rows(feeds.read(self._model, [str(item)]))
            else:
                raise InputError(f"{item} is not a .parquet, .npz or .npy file, or a folder")

    def _rows(self, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Arrays are cut along a first axis that they all share. Any others are one sample."""
        shapes = {value.name: value.shape for value in self._model.get_inputs()}
        arrays = {name: np.asarray(value) for name, value in values.items() if np.ndim(value)}
        firsts = {(shapes.get(name) or [None])[0] for name in arrays}
        lengths = {len(array) for array in arrays.values()}
        if len(firsts) != 1 or len(lengths) != 1:
            yield dict(values)
            return
        (first,), (length,) = firsts, lengths
        size = first if isinstance(first, int) and first > 0 else 1
        for start in range(0, max(length - size + 1, min(length, 1)), size):
            yield dict(values) | {name: array[start : start + size] for name, array in arrays.items()}

    def _parquet_rows(self, path: Path) -> Iterator[dict[str, Any]]:
        from lissom.workbench.batching import columns, dataset, feeder

        rows = feeder.Feeder(self._model, {}, {}, batch_size=1)
        for table in dataset.Dataset(path).tables(rows.batch_size):
            try:
                yield rows.feeds(rows.select(table), np.arange(len(table)))
            except columns.RowError as error:
                raise InputError(f"calibration sample {self.count}, in {path}: {error}") from None
