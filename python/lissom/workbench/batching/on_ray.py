"""A batch job's rows, read and run by a Ray cluster, and handed back in order."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict

import pyarrow as pa

from lissom.workbench import models
from lissom.workbench.batching.dataset import Dataset, Piece
from lissom.workbench.batching.runner import Settings
from lissom.workbench.errors import InputError, needs_extra

with needs_extra("ray", "running on Ray"):
    import ray

    from lissom.ray import Predictor, local_cluster


class _Worker:
    """Reads its own rows, so that only their numbers and results travel."""

    def __init__(
        self, model: str, settings: Settings, dataset: Dataset, pieces: list[Piece], window: int
    ) -> None:
        self._predictor = Predictor(model, **asdict(settings))
        self._dataset, self._pieces, self._window = dataset, pieces, window

    def __call__(self, numbers: pa.Table) -> Iterator[pa.Table]:
        pieces = [self._pieces[number] for number in numbers[0].to_pylist()]
        yield from map(self._predictor, self._dataset.tables(self._window, pieces))


@contextmanager
def results(
    cluster: bool | str,
    model: models.Source,
    settings: Settings,
    dataset: Dataset,
    window: int,
    cpus: int,
    workers: int | None,
) -> Iterator[Iterator[pa.Table]]:
    with _joined(cluster):
        available = int(ray.cluster_resources().get("CPU", 0))
        if available < cpus * (workers or 1):
            raise InputError(f"the actors need {cpus * (workers or 1)} CPUs, and the cluster has {available}")
        actors = workers or available // cpus
        # Several tasks for each actor even out their work, and a lost one is soon done again.
        pieces = dataset.split(window * max(dataset.rows // (8 * actors * window), 1))
        tasks = ray.data.from_items(list(range(len(pieces))), override_num_blocks=len(pieces))
        context = tasks.context
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        predicted = tasks.map_batches(
            _Worker,
            fn_constructor_args=[os.fspath(model), settings, dataset, pieces, window],
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=min(actors, len(pieces))),
            num_cpus=cpus,
        )
        try:
            # Closing stops Ray's threads, which must not outlive the cluster if the caller gives up.
            with closing(iter(predicted.iter_batches(batch_size=None, batch_format="pyarrow"))) as tables:
                yield tables
        except ray.exceptions.RayError as error:
            raise InputError(f"Ray could not finish the job: {_root_cause(error)}") from error


@contextmanager
def _joined(cluster: bool | str) -> Iterator[None]:
    with ExitStack() as exits:
        if cluster is True:
            if not ray.is_initialized():
                raise InputError("this process has joined no Ray cluster: give an address, or 'local'")
        elif ray.is_initialized():
            raise InputError("this process has joined a Ray cluster already: pass ray=True to use it")
        elif cluster == "local":
            try:
                exits.enter_context(local_cluster())
            except Exception as error:  # Ray gives a time-out no class of its own
                raise InputError(f"cannot start a Ray cluster: {error}") from None
        else:
            try:
                ray.init(str(cluster), logging_level="ERROR", log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot join the Ray cluster at {cluster}: {error}") from None
            exits.callback(ray.shutdown)
        yield


def _root_cause(error: BaseException) -> str:
    """What the worker raised, without its traceback and Ray's advice."""
    cause = getattr(error, "cause", error)
    return str(cause).strip().partition("\n")[0] or type(cause).__name__
