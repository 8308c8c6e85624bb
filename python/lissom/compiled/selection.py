"""Loading the variant of a model package that suits a provider."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lissom import _engine
from lissom.errors import BadPackage, Error
from lissom.options import GraphOptimizationLevel, SessionOptions
from lissom.providers import Request
from lissom.session import InferenceSession


class ModelPackageOptions:
    """Keeps the first provider of the options, for which variants are then chosen."""

    def __init__(self, sess_options: SessionOptions) -> None:
        self._preferred = _engine.PreferredProvider(sess_options._with_providers())


class ModelPackageComponentContext:
    """The variant that ModelPackageContext.select_component() has chosen."""

    def __init__(self, selection: _engine.SelectedVariant) -> None:
        self._selection = selection

    def get_selected_variant_name(self) -> str:
        return self._selection.name()

    def get_selected_variant_folder_path(self) -> str:
        return os.fsdecode(self._selection.folder())

    def create_session(self, sess_options: SessionOptions | None = None) -> InferenceSession:
        """Without options, the package's apply. With them, only its paths do."""
        given = None if sess_options is None else sess_options._with_providers()
        entries, requests, threads, optimizes = self._selection.settings(given)
        options = SessionOptions() if sess_options is None else sess_options._snapshot()
        for key, value in entries.items():
            options._added.add_entry(key, value)
        options._requests = [Request(*fields) for fields in requests]
        options.intra_op_num_threads = threads
        if not optimizes:
            options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
        return InferenceSession(os.fsdecode(self._selection.model_path()), options)


class ModelPackageContext:
    """An existing package, opened for loading."""

    def __init__(self, package_root: str | os.PathLike[str]) -> None:
        with _as_runtime_errors():
            self._package = _engine.Package(os.fsencode(package_root))

    def get_schema_version(self) -> int:
        return self._package.schema_version

    def get_component_count(self) -> int:
        return len(self.get_component_names())

    def get_component_names(self) -> list[str]:
        return self._package.components()

    def get_variant_count(self, component_name: str) -> int:
        return len(self.get_variant_names(component_name))

    def get_variant_names(self, component_name: str) -> list[str]:
        with _as_runtime_errors():
            return self._package.variants(component_name)

    def get_variant_ep_name(self, component_name: str, variant_name: str) -> str | None:
        with _as_runtime_errors():
            return self._package.provider(component_name, variant_name)

    def resolve_string_ref(
        self, string_ref: str, base_dir: str | None = None, must_exist: bool = False
    ) -> str:
        """The absolute path for a relative one, or for "sha256:DIGEST/PATH" in a shared asset."""
        with _as_runtime_errors():
            folder = os.fsencode(base_dir or "")
            return os.fsdecode(self._package.resolve(os.fsencode(string_ref), folder, bool(must_exist)))

    def select_component(
        self, component_name: str, options: ModelPackageOptions
    ) -> ModelPackageComponentContext:
        with _as_runtime_errors():
            selection = _engine.SelectedVariant(self._package, component_name, options._preferred)
        return ModelPackageComponentContext(selection)


@contextmanager
def _as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise BadPackage(*error.args) from None
