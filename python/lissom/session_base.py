"""Loading a model on its providers: the part of InferenceSession that an IOBinding needs too."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from lissom import _engine, providers
from lissom.options import RunOptions, SessionOptions
from lissom.placement import Choice
from lissom.provider_autotuning import Autotuner
from lissom.providers import AUTO, Request


class SessionBase:
    """Holds the engine's session, which `set_providers` and the first run under `auto` replace."""

    def __init__(
        self, model: str | bytes | os.PathLike[str], options: SessionOptions, requests: Sequence[Request]
    ) -> None:
        self._sess_options = options
        self._model_path = None if isinstance(model, bytes) else os.fspath(model)
        self._model = os.fsencode(model)
        self._place(requests)
        self._output_types = {name: declared for name, declared, _ in self._session.outputs()}

    def _load(
        self, options: SessionOptions, requests: Sequence[Request], forgiving: bool = False
    ) -> _engine.Session:
        completed = options._for_engine()
        options._choose_providers(completed, requests, forgiving)
        return _engine.Session(self._model, self._model_path is not None, completed)

    def _place(self, requests: Sequence[Request]) -> None:
        options = self._sess_options
        requests = requests or options._requests
        if any(request.name == AUTO for request in requests):
            autotuner = Autotuner(options, requests, self._load)
            self._session = autotuner.on_cpu
        else:
            autotuner = None
            self._session = self._load(options, requests, providers.forgiving)
        self._autotuner = autotuner
        self._choice: Choice | None = None

    def _autotune(self, feeds: Mapping[str, Any], run_options: RunOptions | None = None) -> None:
        if autotuner := self._autotuner:
            adapters = run_options._adapter_tensors() if run_options else {}
            self._session, self._choice = autotuner.decide({**feeds, **adapters})
            self._autotuner = None
