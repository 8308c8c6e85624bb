"""A run's inputs: from files, from the command line, or made up from the model's signature."""

import json
import math
import os
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from lissom.errors import Error
from lissom.session import NodeArg
from lissom.workbench.errors import InputError, needs_extra

_FILE_SUFFIXES = (".npy", ".npz", ".pb")
_NUMPY_NAMES = {
    "float": "float32",
    "double": "float64",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
}


class CannotMakeUpError(InputError):
    """An input that is not given is no tensor."""


class Signature(Protocol):
    """A session, or anything else that knows a model's inputs."""

    def get_inputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...


@dataclass(frozen=True)
class Inputs:
    """What to feed a model. Inputs that are not given are made up."""

    values: Mapping[str, Any] = field(default_factory=dict)
    sources: Sequence[str] = ()
    """Each is FILE, NAME=FILE or NAME=JSON."""
    dims: Mapping[str, int] = field(default_factory=dict)
    """The sizes of named free dimensions in made-up inputs."""
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The whole shapes of made-up inputs."""

    def files(self) -> list[Path]:
        """Those that the sources may name, for keeping outputs off them."""
        texts = (text for source in self.sources for text in (source, source.partition("=")[2]))
        return [Path(text) for text in texts if text.endswith(_FILE_SUFFIXES)]


Feeds: TypeAlias = Inputs | Mapping[str, Any] | str | os.PathLike[str] | None
"""What a tool's `inputs` may be: Inputs, values by name, or a file."""


def as_inputs(feeds: Feeds) -> Inputs:
    if isinstance(feeds, str | os.PathLike):
        return Inputs(sources=[os.fspath(feeds)])
    return feeds if isinstance(feeds, Inputs) else Inputs(feeds or {})


def gather(session: Signature, feeds: Feeds) -> tuple[dict[str, Any], list[str]]:
    """A value for each input, and the names of those that were made up."""
    inputs = as_inputs(feeds)
    given = read(session, inputs.sources) | dict(inputs.values)
    made_up = make_up(session, given, inputs.dims, inputs.shapes)
    return given | made_up, list(made_up)


@contextmanager
def blaming_made_up(
    feeds: Mapping[str, Any], made_up: Sequence[str], kind: type[Exception] = Error
) -> Iterator[None]:
    """Surrounds a first run. If it fails, a note on the error lists the made-up inputs."""
    try:
        yield
    except kind as error:
        if made_up:
            listed = ", ".join(f"{name} {list(feeds[name].shape)}" for name in made_up)
            error.add_note(
                f"made-up inputs may not suit the model: {listed}. See --dim and --shape in --help"
            )
        raise


def parse_sizes(texts: Sequence[str]) -> dict[str, list[int]]:
    """Reads arguments of the form NAME=N,N."""
    sizes = {}
    for text in texts:
        name, equals, numbers = text.rpartition("=")
        parts = numbers.split(",") if numbers else []
        if not equals or not all(part.strip().isdecimal() for part in parts):
            raise InputError(f"'{text}' is not a name, '=' and sizes")
        sizes[name] = [int(part) for part in parts]
    return sizes


def parse_dims(texts: Sequence[str]) -> dict[str, int]:
    """Reads arguments of the form NAME=N."""
    sizes = parse_sizes(texts)
    for name, numbers in sizes.items():
        if len(numbers) != 1:
            raise InputError(f"the dimension {name} needs one size")
    return {name: numbers[0] for name, numbers in sizes.items()}


def read(session: Signature, sources: Sequence[str]) -> dict[str, Any]:
    """Reads arguments of the forms FILE, NAME=FILE and NAME=JSON.

    A file's tensor that is not named after an input goes to the first input that is still free.
    """
    required = [value.name for value in session.get_inputs()]
    known = {
        value.name: value.type for value in session.get_inputs() + session.get_overridable_initializers()
    }
    feeds: dict[str, Any] = {}
    unnamed = []
    for source in sources:
        name, equals, text = source.partition("=")
        if equals and (name in known or not Path(source).exists()):
            _require_known(name, known, "input")
            feeds[name] = _named_value(text)
            continue
        for name, array in _read_file(Path(source)):
            if name in known or source.endswith(".npz"):
                _require_known(name, known, "input")
                feeds[name] = array
            else:
                unnamed.append((source, array))
    free = [name for name in required if name not in feeds]
    if len(unnamed) > len(free):
        raise InputError(f"no input is left for {unnamed[len(free)][0]}: the model takes {', '.join(known)}")
    feeds |= {name: array for name, (_, array) in zip(free, unnamed, strict=False)}
    return {name: _restored(name, value, known[name]) for name, value in feeds.items()}


def make_up(
    session: Signature, feeds: Mapping[str, Any], dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> dict[str, np.ndarray]:
    """Values for the inputs that `feeds` lacks. A free dimension follows `dims`, then the feeds, or is 1."""
    inputs = session.get_inputs()
    sizes: dict[int | str | None, int] = {}
    for value in inputs:
        if isinstance(array := feeds.get(value.name), np.ndarray):
            sizes |= dict(zip(value.shape, array.shape, strict=False))
    dim_names = sorted({dim for value in inputs for dim in value.shape if isinstance(dim, str)})
    for name, size in dims.items():
        _require_known(name, dim_names, "free dimension")
        sizes[name] = size
    for name in shapes:
        _require_known(name, [value.name for value in inputs], "input")

    def shape_of(value: NodeArg) -> list[int]:
        return [dim if isinstance(dim, int) else sizes.get(dim, 1) if dim else 1 for dim in value.shape]

    return {
        value.name: _invent(value, list(shapes.get(value.name, shape_of(value))))
        for value in inputs
        if value.name not in feeds and not value.type.startswith("optional")
    }


def numpy_type(tensor_type: str) -> np.dtype:
    """Of a type such as "tensor(float)"."""
    element = tensor_type.removeprefix("tensor(").removesuffix(")")
    name = "object" if element == "string" else _NUMPY_NAMES.get(element, element)
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (it teaches numpy the name)
    return np.dtype(name)


def to_declared(value: Any, declared: str) -> Any:
    """Turns numbers, strings and lists into the arrays that a type such as "tensor(float)" asks for."""
    kind, _, inner = declared.removesuffix(")").partition("(")
    if kind == "tensor" and isinstance(value, int | float | str | list):
        return np.array(value, numpy_type(declared))
    if kind == "seq" and isinstance(value, list):
        return [to_declared(item, inner) for item in value]
    return to_declared(value, inner) if kind == "optional" else value


def _require_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        raise InputError(f"the model has no {what} '{name}'; it has {', '.join(known) or 'none'}")


def _restored(name: str, value: Any, declared: str) -> Any:
    """An array from a file, in its input's type if that is one that numpy's files cannot name.

    `np.save` writes such a type as raw bytes, and `lissom run --output` widens it.
    """
    if not isinstance(value, np.ndarray) or not declared.startswith("tensor("):
        return value
    dtype = numpy_type(declared)
    if dtype.type.__module__ != "ml_dtypes" or value.dtype.type.__module__ == "ml_dtypes":
        return value
    if value.dtype == np.dtype((np.void, dtype.itemsize)):
        return value.view(dtype)
    integers = "int" in dtype.name
    if value.dtype.kind not in ("iu" if integers else "f"):
        return value
    with np.errstate(all="ignore"):
        narrowed = value.astype(dtype)
        back = narrowed.astype(value.dtype)
    if np.any(back != value if integers else np.isfinite(back) != np.isfinite(value)):
        raise InputError(f"the input '{name}' is a {declared}, which cannot hold all the values given for it")
    return narrowed


def _named_value(text: str) -> Any:
    if text.endswith(_FILE_SUFFIXES):
        tensors = _read_file(Path(text))
        if len(tensors) != 1:
            raise InputError(f"{text} holds {len(tensors)} tensors, not one")
        return tensors[0][1]
    try:
        return json.loads(text)
    except ValueError:
        raise InputError(f"'{text}' is neither JSON nor a .npy, .npz or .pb file") from None


def _read_file(path: Path) -> list[tuple[str, np.ndarray]]:
    if path.suffix not in _FILE_SUFFIXES:
        raise InputError(f"{path} is not a .npy, .npz or .pb file")
    try:
        with path.open("rb") as file:
            if path.suffix == ".npy":
                return [(path.stem, np.lib.format.read_array(file))]
            if path.suffix == ".npz":
                return list(np.lib.npyio.NpzFile(file).items())
            return [_parse_tensor(file.read())]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a valid {path.suffix} file: {error}") from None


def _parse_tensor(content: bytes) -> tuple[str, np.ndarray]:
    with needs_extra("onnx", "reading a .pb file"):
        import onnx
        from google.protobuf.message import DecodeError
    try:
        tensor = onnx.load_tensor_from_string(content)
    except DecodeError as error:
        raise ValueError(error) from None
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("its data lies in another file")
    return tensor.name, onnx.numpy_helper.to_array(tensor)


def _invent(value: NodeArg, shape: list[int]) -> np.ndarray:
    """Floats are seeded noise in [0, 1). Integers are 1, which suits most ids, masks and lengths."""
    if not value.type.startswith("tensor("):
        raise CannotMakeUpError(
            f"cannot make up a {value.type} for '{value.name}': give it as {value.name}=JSON"
        )
    if math.prod(max(size, 1) for size in shape) > 1 << 40:
        raise InputError(f"cannot make up '{value.name}': the shape {shape} has too many elements")
    dtype = numpy_type(value.type)
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    if "int" in dtype.name or dtype.kind == "b":
        return np.ones(shape, dtype)
    return np.random.default_rng(0).random(shape, np.float32).astype(dtype)
