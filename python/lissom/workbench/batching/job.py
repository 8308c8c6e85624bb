"""batch: from files of rows to one Parquet file of results."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lissom.session import InferenceSession
from lissom.workbench import files, models
from lissom.workbench.batching.dataset import Data, Dataset
from lissom.workbench.batching.pooling import Pooling
from lissom.workbench.batching.runner import Runner, Settings
from lissom.workbench.errors import InputError
from lissom.workbench.progress import Progress, silent

_WINDOW_BYTES, _WINDOW_ROWS = 16 << 20, 2048  # what is in memory at once, to find rows of equal shapes
_ROW_GROUP_BYTES = 16 << 20
_LISTED_FAILURES = 100


@dataclass(frozen=True)
class Failure:
    id: int | str | None
    error: str


@dataclass(frozen=True)
class BatchReport:
    output: Path
    rows: int
    """As many as the data has, the failed ones included."""
    failed: int
    failures: list[Failure]
    """The first hundred. The output's error column has them all."""
    id_column: str
    error_column: str
    columns: dict[str, str]
    """The type of each column of the output."""
    seconds: float


def batch(
    model: models.Source,
    data: Data,
    output: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    columns: Mapping[str, str] | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] = (),
    keep_inputs: bool = False,
    prefix: str = "",
    pool: Pooling | None = None,
    mask: str | None = None,
    batch_size: int = 32,
    stack: bool = True,
    threads: int = 0,
    ray: bool | str = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> BatchReport:
    """Runs a model on each row of `data`, and writes a Parquet file with the same rows in the same order.

    Rows are known by `id_column`, or else by a column `id`, or else by a new column `row` that numbers them.
    The arguments from `columns` to `stack` are those of `Settings`.

    `ray` is True for the cluster that this process has joined, an address to join one, or "local" to start
    one for this call. It runs `workers` actors, by default as many as fit, with `threads` CPUs each.
    """
    started = time.perf_counter()
    path, output, dataset = models.locate(model), Path(output), Dataset(data)
    if output.suffix != ".parquet":
        raise InputError(f"the output is a Parquet file, so {output} must end in .parquet")
    if workers is not None and (not ray or workers < 1):
        raise InputError("workers are Ray's actors: give at least one, and a cluster (--ray)")
    files.check_output(output, path, dataset.files)
    settings = Settings(
        columns=columns or {},
        constants=constants or {},
        outputs=outputs,
        keep_inputs=keep_inputs,
        id_column=(id_column := _identify(dataset, id_column)),
        prefix=prefix,
        pool=pool,
        mask=mask,
        batch_size=batch_size,
        stack=stack,
    )
    runner = Runner(InferenceSession(path, models.options(threads)), settings)
    if len(runner.feeder.sources) == 1:
        dataset.name_lone_array(*runner.feeder.sources.values())
    schema = runner(dataset.empty()).schema
    window = _window(runner, dataset)

    report = BatchReport(output, 0, 0, [], id_column, runner.error_column, _types(schema), 0)
    with ExitStack() as stack_of_exits:
        results: Iterable[pa.Table] = map(runner, dataset.tables(window))
        if ray and dataset.rows:
            from lissom.workbench.batching import on_ray

            progress("starting on Ray")
            source = model if os.fspath(model).startswith("hf://") and ray != "local" else path.absolute()
            results = stack_of_exits.enter_context(
                on_ray.results(ray, source, settings, dataset, window, threads or 1, workers)
            )
        partial = stack_of_exits.enter_context(files.replacing(output))
        with pq.ParquetWriter(partial, schema, use_dictionary=_text_columns(schema)) as writer:
            for group in _row_groups(results, dataset.rows, progress):
                writer.write_table(group.cast(schema))
                report = _counted(report, group)
        if report.rows != dataset.rows:
            raise InputError(f"the data had {dataset.rows} rows at first, but {report.rows} were read")
    return replace(report, seconds=time.perf_counter() - started)


def _identify(dataset: Dataset, wanted: str | None) -> str:
    names = dataset.empty().column_names
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"the data has no column '{wanted}'; it has {', '.join(names)}")
        return wanted
    if "id" in names:
        return "id"
    if "row" not in names:
        dataset.numbering = "row"
    return "row"


def _window(runner: Runner, dataset: Dataset) -> int:
    """How many rows to take at a time, judged by the size of the first few and of their results."""
    size = runner.feeder.batch_size
    for first in dataset.tables(size):
        result = runner(first)
        if good := result[runner.error_column].null_count:
            row_bytes = first.nbytes // len(first) + result.nbytes // good + 1
            return int(max(min(_WINDOW_BYTES // row_bytes, _WINDOW_ROWS) // size, 1) * size)
        break
    return size


def _row_groups(tables: Iterable[pa.Table], total: int, progress: Progress) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []
    done = held = 0
    for table in tables:
        pending.append(table)
        done, held = done + len(table), held + table.nbytes
        progress("running", done, total)
        if held >= _ROW_GROUP_BYTES or len(pending) >= 1024:
            yield pa.concat_tables(pending)
            pending, held = [], 0
    if pending:
        yield pa.concat_tables(pending)


def _counted(report: BatchReport, table: pa.Table) -> BatchReport:
    pairs = table.select([report.id_column, report.error_column])
    bad = pairs.filter(pairs[1].is_valid())
    listed = bad.slice(0, _LISTED_FAILURES - len(report.failures))
    failures = [
        Failure(name if name is None or isinstance(name, int) else str(name), error)
        for name, error in zip(listed[0].to_pylist(), listed[1].to_pylist(), strict=True)
    ]
    return replace(
        report,
        rows=report.rows + len(table),
        failed=report.failed + len(bad),
        failures=report.failures + failures,
    )


def _types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type).replace("item: ", "").replace("element: ", "") for field in schema}


def _text_columns(schema: pa.Schema) -> list[str]:
    """A dictionary for a model's floats would only cost time."""
    return [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
