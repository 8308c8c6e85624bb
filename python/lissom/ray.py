"""Lissom on Ray Data. See docs/tools.md."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
from ray.data.block import BlockAccessor

from lissom.session import InferenceSession
from lissom.workbench import models
from lissom.workbench.batching.runner import Runner, Settings


class Predictor:
    """A class for `Dataset.map_batches`. Each actor makes one, and so loads the model once.

    `model` is a path that every worker can read, an hf:// address, or the model's bytes. `threads` is by
    default the actor's `num_cpus`. The other arguments are the fields of `Settings`.

    A batch, in any of Ray's formats, comes back with a column for each output and a column `error`. In a
    row that cannot be run, that says why, and the outputs are null.
    """

    def __init__(self, model: models.Source | bytes, *, threads: int | None = None, **settings: Any) -> None:
        self.threads = _assigned_cpus() if threads is None else threads
        source = model if isinstance(model, bytes) else models.locate(model)
        self.session = InferenceSession(source, models.options(self.threads))
        self._runner = Runner(self.session, Settings(**settings))

    def __call__(self, batch: Any) -> pa.Table:
        return self._runner(BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow())


def _assigned_cpus() -> int:
    """Outside a worker this is 0, which stands for every core."""
    if not ray.is_initialized() or ray.get_runtime_context().get_task_id() is None:
        return 0
    return max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)


@contextmanager
def local_cluster(cpus: int | None = None) -> Iterator[None]:
    """Joins a new cluster on this machine, which uses only the loopback interface and contacts no one.

    From then on, Ray no longer starts a cluster unasked when this process uses it without one.
    """
    from ray._private import auto_init_hook, ray_constants
    from ray._raylet import AuthenticationTokenLoader

    if ray.is_initialized():
        raise RuntimeError("this process has joined a Ray cluster already")
    auto_init_hook.enable_auto_connect = False  # a thread left running would start one with Ray's defaults
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    }
    with ExitStack() as exits:
        exits.enter_context(_environment(settings))
        # That variable, as Ray read it when it was imported.
        exits.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False

        # Even with usage statistics off, Ray asks the clouds' metadata services where it is running, unless
        # a file in the home folder tells it. So the cluster gets its own home, where its token goes too.
        home = exits.enter_context(tempfile.TemporaryDirectory(prefix="lissom-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        AuthenticationTokenLoader.instance().reset_cache()
        exits.callback(AuthenticationTokenLoader.instance().reset_cache)
        folders = {
            "HOME": home,
            "USERPROFILE": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        }
        exits.callback(ray.shutdown)
        with _environment(folders):
            ray.init(
                "local",
                num_cpus=cpus,
                resources={"TPU": 0},  # on finding one, Ray would ask a metadata service about it
                include_dashboard=False,
                logging_level="ERROR",
                log_to_driver=False,
            )
        yield


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
