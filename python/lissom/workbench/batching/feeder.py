"""From the rows of a table to the feeds of a model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lissom.session import NodeArg
from lissom.workbench import feeds
from lissom.workbench.batching import columns
from lissom.workbench.batching.columns import RowError
from lissom.workbench.errors import InputError


class Feeder:
    """Rows are never padded: those of equal shapes run together."""

    def __init__(
        self,
        model: feeds.Signature,
        sources: Mapping[str, str],
        constants: Mapping[str, Any],
        batch_size: int,
        stack: bool = True,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"a batch cannot have {batch_size} rows")
        known = {value.name: value for value in (*model.get_inputs(), *model.get_overridable_initializers())}
        for name in (*sources, *constants):
            if name not in known:
                raise InputError(f"the model has no input '{name}'; it has {', '.join(known) or 'none'}")
        needed = [value.name for value in model.get_inputs() if not value.type.startswith("optional")]
        self.sources = {name: name for name in needed if name not in constants} | dict(sources)
        """The column of each input that has one."""
        if not self.sources:
            raise InputError("no input of the model is left to feed from a column")
        self._inputs = [(known[name], _dtype(known[name])) for name in self.sources]
        self._constants = dict(constants)
        self._stack = stack
        firsts = [value.shape[0] for value, _ in self._inputs if value.shape and stack]
        self._fixed_size = next((size for size in firsts if isinstance(size, int) and size > 0), 0)
        self.batch_size = self._fixed_size or (batch_size if stack else 1)

    def check(self, names: Sequence[str]) -> None:
        for name, column in self.sources.items():
            if list(names).count(column) != 1:
                raise InputError(
                    f"the input '{name}' needs one column '{column}', and the data has {', '.join(names)}"
                )

    def select(self, table: pa.Table) -> list[pa.Array]:
        self.check(table.column_names)
        return [_whole(table[column]) for column in self.sources.values()]

    def batches(self, selected: Sequence[pa.Array]) -> Iterator[np.ndarray]:
        """The numbers of the rows that may run together."""
        keys = np.stack([columns.lengths(column) for column in selected])
        order = np.lexsort(keys)
        for group in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1):
            for start in range(0, len(group), self.batch_size):
                yield group[start : start + self.batch_size]

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """A model with a fixed batch size gets the last row again, as often as it takes."""
        return (
            np.pad(rows, (0, self._fixed_size - len(rows)), "edge") if len(rows) < self._fixed_size else rows
        )

    def feeds(self, selected: Sequence[pa.Array], rows: np.ndarray) -> dict[str, Any]:
        rows = self.filled(rows)
        result = dict(self._constants)
        for (value, dtype), column in zip(self._inputs, selected, strict=True):
            try:
                array = columns.converted(columns.to_array(column.take(rows)), dtype)
                if self._stack:
                    result[value.name] = columns.shaped(array, value.shape)
                else:
                    result[value.name] = columns.shaped(array, [1, *value.shape] if value.shape else [])[
                        0, ...
                    ]
            except RowError as error:
                raise RowError(f"column '{self.sources[value.name]}': {error}") from None
        return result


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if len(column) else pa.nulls(0)


def _dtype(value: NodeArg) -> np.dtype:
    if not value.type.startswith("tensor("):
        raise InputError(f"a column cannot feed '{value.name}', which is a {value.type}")
    return feeds.numpy_type(value.type)
