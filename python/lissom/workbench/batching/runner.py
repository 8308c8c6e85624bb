"""A model as a function from table to table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from lissom.errors import Error
from lissom.session import InferenceSession, NodeArg
from lissom.workbench import agreement, feeds
from lissom.workbench.batching import columns, pooling
from lissom.workbench.batching.columns import RowError
from lissom.workbench.batching.feeder import Feeder
from lissom.workbench.batching.pooling import Mask, Pooling
from lissom.workbench.errors import InputError

_TRIED_BATCHES = 3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How rows become runs, and results become columns."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """The column for each input that has none of its own name."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Inputs that are the same in every run."""
    outputs: Sequence[str] = ()
    """The outputs to keep, if not all."""
    keep_inputs: bool = False
    """Whether the columns that feed the model are in the result too."""
    id_column: str | None = None
    """A column that is kept even if it feeds the model."""
    prefix: str = ""
    """Goes before the names of the new columns."""
    pool: Pooling | None = None
    """Reduces outputs of [rows, tokens, features] to a vector a row."""
    mask: str | None = None
    """The input or column that tells tokens from padding, if its name is unusual: NAME, not:NAME or none."""
    batch_size: int = 32
    """The most rows in one run."""
    stack: bool = True
    """If false, each row is the whole input of one run, and gets its whole outputs."""


@dataclass(frozen=True)
class _Source:
    """What the runs take from one table."""

    selected: Sequence[pa.Array]
    mask: Mask | None = None
    mask_column: pa.ChunkedArray | None = None
    """If the mask is no input."""


class Runner:
    """Adds a column for each output, and one for errors. A bad row has null outputs, and harms no other.

    A row gets the answer that it would get alone. Where the model mixes the rows of a run, each has its own.
    """

    def __init__(self, session: InferenceSession, settings: Settings) -> None:
        self._session, self._settings = session, settings
        self.feeder = Feeder(
            session, settings.columns, settings.constants, settings.batch_size, settings.stack
        )
        known = {value.name: value for value in session.get_outputs()}
        for name in settings.outputs:
            if name not in known:
                raise InputError(f"the model has no output '{name}'; it has {', '.join(known)}")
        if settings.pool not in (None, "mean", "first"):
            raise InputError(f"pooling is by 'mean' or 'first', not '{settings.pool}'")
        self._outputs = [_Output(known[name], settings) for name in dict.fromkeys(settings.outputs or known)]
        if settings.pool and not any(output.pooled for output in self._outputs):
            raise InputError("no output has the shape [rows, tokens, features], so there is nothing to pool")
        if settings.mask and not settings.pool:
            raise InputError("a mask serves only pooling")
        self.error_column = settings.prefix + "error"
        # These take one range from all rows, which a trial notices only if the rows' own ranges differ.
        self._mixes_rows = any(op.startswith("DynamicQuantize") for op in session.operators())
        self._trials_left = _TRIED_BATCHES

    def __call__(self, table: pa.Table) -> pa.Table:
        source = self._source(table)
        result = self._kept(table)
        errors: list[str | None] = [None] * len(table)
        places = np.full(len(table), -1)  # of each row among the results
        chunks: list[list[pa.Array]] = [[] for _ in self._outputs]
        done = 0
        for batch in self.feeder.batches(source.selected):
            for rows, values in self._run(source, batch, errors):
                places[rows] = np.arange(done, done + len(rows))
                done += len(rows)
                for chunk, value in zip(chunks, values, strict=True):
                    chunk.append(value)
        order = pa.array(places, mask=places < 0)
        for output, chunk in zip(self._outputs, chunks, strict=True):
            column = pa.chunked_array(chunk, output.type).take(order)
            result = result.append_column(self._settings.prefix + output.name, column)
        return result.append_column(self.error_column, pa.array(errors, pa.string()))

    def _kept(self, table: pa.Table) -> pa.Table:
        settings = self._settings
        consumed = set() if settings.keep_inputs else {*self.feeder.sources.values()} - {settings.id_column}
        names = [name for name in table.column_names if name not in consumed]
        for name in (*(settings.prefix + output.name for output in self._outputs), self.error_column):
            if name in names:
                raise InputError(f"there would be two columns '{name}': give the new ones a prefix")
            names.append(name)
        return table.drop_columns(list(consumed))

    def _source(self, table: pa.Table) -> _Source:
        selected, settings = self.feeder.select(table), self._settings
        if not settings.pool:
            return _Source(selected)
        inputs = [*self.feeder.sources, *settings.constants]
        mask = pooling.find_mask(settings.mask, inputs, table.column_names)
        return _Source(selected, mask, table[mask.name] if mask and mask.name not in inputs else None)

    def _run(
        self, source: _Source, rows: np.ndarray, errors: list[str | None]
    ) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Halves a batch that fails, until the bad rows stand alone."""
        try:
            results = None if self._mixes_rows and len(rows) > 1 else self._results(source, rows)
            if results is not None and self._are_independent(source, rows, results):
                yield rows, [output.column(each) for output, each in zip(self._outputs, results, strict=True)]
                return
        except (RowError, Error) as error:
            if len(rows) == 1:
                errors[rows[0]] = error.reason if isinstance(error, Error) else str(error)
                return
        for part in np.array_split(rows, len(rows) if self._mixes_rows else 2):
            yield from self._run(source, part, errors)

    def _are_independent(self, source: _Source, rows: np.ndarray, results: Sequence[Any]) -> bool:
        """Tries the first few batches, by running their first and last rows alone."""
        if len(rows) == 1 or self._trials_left <= 0:
            return True
        for place in (0, len(rows) - 1):
            alone = self._results(source, rows[place : place + 1])
            together = [result[place : place + 1] for result in results]
            if not all(found.within() for found in agreement.measure_all([""] * len(alone), together, alone)):
                self._mixes_rows = True
                return False
        self._trials_left -= 1
        return True

    def _results(self, source: _Source, rows: np.ndarray) -> list[Any]:
        """For each output, an array or a list with an entry for each row."""
        inputs = self.feeder.feeds(source.selected, rows)
        values = self._session.run([output.name for output in self._outputs], inputs)
        fed = len(inputs[next(iter(self.feeder.sources))]) if self._settings.stack else 1
        results = []
        for output, value in zip(self._outputs, values, strict=True):
            value = output.converted(value)
            if output.pooled and value.ndim == 3:
                value = self._pooled(value, source, self.feeder.filled(rows), inputs)
            results.append(output.by_row(value, fed)[: len(rows)])
        return results

    def _pooled(
        self, tokens: np.ndarray, source: _Source, rows: np.ndarray, inputs: Mapping[str, Any]
    ) -> np.ndarray:
        pool, mask, column = self._settings.pool, source.mask, source.mask_column
        assert pool
        real = np.ones(tokens.shape[:2], bool)
        if mask:
            values = (
                inputs[mask.name] if column is None else columns.to_array(column.take(rows).combine_chunks())
            )
            real = pooling.real_tokens(mask, values, tokens.shape, inputs)
        elif self._settings.mask != pooling.NO_MASK:
            name = next(iter(self.feeder.sources))
            pooling.check_unpadded(pool, tokens.shape[1], name, inputs[name])
        return pooling.pooled(tokens, pool, real)


class _Output:
    """Its column's type follows from the signature alone, so that all batches and workers agree on it."""

    def __init__(self, value: NodeArg, settings: Settings) -> None:
        self.name, self._settings = value.name, settings
        self.pooled = bool(settings.pool) and len(value.shape) == 3
        self._dtype: np.dtype | None = None
        if value.type.startswith("seq(map("):  # a classifier's probabilities by label
            keys = pa.string() if value.type.startswith("seq(map(string") else pa.int64()
            self.type = columns.nested(pa.map_(keys, pa.float32()), not settings.stack)
            return
        if not value.type.startswith("tensor(") or "complex" in value.type:
            raise InputError(f"a column cannot hold '{value.name}', a {value.type}: choose other outputs")
        self._dtype = feeds.numpy_type(value.type)
        if self._dtype.type.__module__ == "ml_dtypes" or (self.pooled and self._dtype != np.float64):
            self._dtype = np.dtype(np.float32)
        # A row of an output that has no declared shape is a flat list.
        self._rank = len(value.shape) - settings.stack - self.pooled if value.shape else None
        self.type = columns.nested(columns.element_type(self._dtype), 1 if self._rank is None else self._rank)

    def converted(self, value: Any) -> Any:
        return value if self._dtype is None else value.astype(self._dtype, copy=False)

    def by_row(self, value: Any, rows: int) -> Any:
        if self._dtype is None:
            value = value if self._settings.stack else [value]
            self._check_rows([len(value)], rows)
            return value
        array = value if self._settings.stack else value[None]
        self._check_rows(array.shape, rows)
        if self._rank is None:
            return array.reshape(rows, array.size // rows)
        if array.ndim != self._rank + 1:
            raise InputError(f"the output '{self.name}' has the shape {list(value.shape)}, unlike its type")
        return array

    def column(self, rows: Any) -> pa.Array:
        return pa.array(rows, self.type) if self._dtype is None else columns.from_array(rows)

    def _check_rows(self, shape: Sequence[int], rows: int) -> None:
        if not shape or shape[0] != rows:
            raise InputError(
                f"the output '{self.name}' has the shape {list(shape)} for {rows} rows: "
                "choose other outputs, or run each row alone (--no-stack)"
            )
