"""A model as a function from table to table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from lissom.errors import Error
from lissom.session import InferenceSession, NodeArg
from lissom.workbench import feeds
from lissom.workbench.batching import columns
from lissom.workbench.batching.columns import RowError
from lissom.workbench.batching.feeder import Feeder
from lissom.workbench.errors import InputError

Pooling: TypeAlias = Literal["mean", "first"]

_MASK = "attention_mask"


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
    """Reduces outputs of [rows, tokens, features] to a vector a row. The mean heeds `attention_mask`."""
    batch_size: int = 32
    """The most rows in one run."""
    stack: bool = True
    """If false, each row is the whole input of one run, and gets its whole outputs."""


class Runner:
    """Adds a column for each output, and one for errors. A bad row has null outputs, and harms no other."""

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
        self.error_column = settings.prefix + "error"

    def __call__(self, table: pa.Table) -> pa.Table:
        selected = self.feeder.select(table)
        result = self._kept(table)
        errors: list[str | None] = [None] * len(table)
        places = np.full(len(table), -1)  # of each row among the results
        chunks: list[list[pa.Array]] = [[] for _ in self._outputs]
        done = 0
        for batch in self.feeder.batches(selected):
            for rows, values in self._run(selected, batch, errors):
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

    def _run(
        self, selected: Sequence[pa.Array], rows: np.ndarray, errors: list[str | None]
    ) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Halves a batch that fails, until the bad rows stand alone."""
        try:
            inputs = self.feeder.feeds(selected, rows)
            values = self._session.run([output.name for output in self._outputs], inputs)
        except (RowError, Error) as error:
            reason = error.reason if isinstance(error, Error) else str(error)
        else:
            fed = len(inputs[next(iter(self.feeder.sources))]) if self._settings.stack else 1
            pairs = zip(self._outputs, values, strict=True)
            yield rows, [output.column(value, fed, inputs.get(_MASK))[: len(rows)] for output, value in pairs]
            return
        if len(rows) == 1:
            errors[rows[0]] = reason
            return
        for half in np.array_split(rows, 2):
            yield from self._run(selected, half, errors)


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

    def column(self, value: Any, rows: int, mask: np.ndarray | None) -> pa.Array:
        if self._dtype is None:
            value = value if self._settings.stack else [value]
            self._check_rows([len(value)], rows)
            return pa.array(value, self.type)
        array = value.astype(self._dtype, copy=False)
        if self.pooled and array.ndim == 3:
            array = _pooled(array, self._settings.pool, mask)
        if not self._settings.stack:
            array = array[None]
        self._check_rows(array.shape, rows)
        if self._rank is None:
            array = array.reshape(rows, array.size // rows)
        elif array.ndim != self._rank + 1:
            raise InputError(f"the output '{self.name}' has the shape {list(value.shape)}, unlike its type")
        return columns.from_array(array)

    def _check_rows(self, shape: Sequence[int], rows: int) -> None:
        if not shape or shape[0] != rows:
            raise InputError(
                f"the output '{self.name}' has the shape {list(shape)} for {rows} rows: "
                "choose other outputs, or run each row alone (--no-stack)"
            )


def _pooled(tokens: np.ndarray, pool: Pooling | None, mask: np.ndarray | None) -> np.ndarray:
    if pool == "first" and tokens.shape[1]:
        return tokens[:, 0]
    if mask is None or np.shape(mask) != tokens.shape[:2]:
        mask = np.ones(tokens.shape[:2])
    counted = np.asarray(mask, bool)[..., None]
    total: np.ndarray = tokens.sum(1, where=counted)
    total /= np.maximum(counted.sum(1), 1)
    return total
