"""What a slim build will hold, from models and from required_operators.config files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lissom import _engine
from lissom.errors import Error
from lissom.errors import NotImplemented as NotImplementedByLissom
from lissom.workbench import InputError
from lissom.workbench.models import Source, locate
from lissom.workbench.progress import Progress, silent

CONFIG_NAME = "required_operators.config"


@dataclass(frozen=True)
class Plan:
    models: list[Path]
    configs: list[Path]
    requirements: _engine.Requirements
    selection: _engine.Selection

    @staticmethod
    def of(sources: Iterable[Source], features: Iterable[str] = (), progress: Progress = silent) -> "Plan":
        """Each source is a model or a config. `features` are kept whether or not the models need them."""
        paths = list(dict.fromkeys(map(locate, sources)))
        found = [path for path in paths if _is_model(path)]
        configs = [path for path in paths if path not in found]
        requirements = _engine.Requirements()
        for feature in features:
            requirements.request(feature)
        for config in configs:
            requirements.add_config(config.read_bytes(), str(config))
        for done, model in enumerate(found):
            progress("reading the models", done, len(found))
            try:
                requirements.add_model(str(model))
            except Error as error:
                if str(model) not in error.reason:
                    error.add_note(f"this is in {model}")
                if isinstance(error, NotImplementedByLissom) and "::" in error.reason:
                    error.add_note("if the program brings these operators, add --with custom-operators")
                raise
        selection = requirements.select()
        if not found and not selection.operators():
            raise InputError(f"no operator is listed in {', '.join(map(str, configs))}")
        return Plan(found, configs, requirements, selection)

    def config(self) -> bytes:
        """As a required_operators.config, from which the same plan follows."""
        return self.requirements.config().encode(errors="surrogateescape")


def _is_model(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    return path.suffix.lower() in (".onnx", ".ort") or start.startswith(b"\x08") or start[4:] == b"ORTM"
