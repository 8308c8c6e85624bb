"""A run's inputs: from files, from the command line, or made up from the model's signature."""

import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lissom.session import InferenceSession, NodeArg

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


class InputError(Exception):
    """The arguments do not give the model its inputs."""


def read(session: InferenceSession, sources: Sequence[str]) -> dict[str, Any]:
    """Reads arguments of the forms FILE, NAME=FILE and NAME=JSON.

    A file's tensor that is not named after an input goes to the first input that is still free.
    """
    required = [value.name for value in session.get_inputs()]
    known = [*required, *(value.name for value in session.get_overridable_initializers())]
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
    return feeds | {name: array for name, (_, array) in zip(free, unnamed, strict=False)}


def make_up(
    session: InferenceSession, feeds: dict[str, Any], dims: Sequence[str], shapes: Sequence[str]
) -> dict[str, np.ndarray]:
    """Values for the inputs that `feeds` lacks. A free dimension follows `dims`, then the feeds, or is 1."""
    inputs = session.get_inputs()
    sizes: dict[int | str | None, int] = {}
    for value in inputs:
        if isinstance(array := feeds.get(value.name), np.ndarray):
            sizes |= dict(zip(value.shape, array.shape, strict=False))
    dim_names = sorted({dim for value in inputs for dim in value.shape if isinstance(dim, str)})
    for name, numbers in _assignments(dims, dim_names, "free dimension"):
        if len(numbers) != 1:
            raise InputError(f"the dimension {name} needs one size")
        sizes[name] = numbers[0]
    whole = dict(_assignments(shapes, [value.name for value in inputs], "input"))

    def shape_of(value: NodeArg) -> list[int]:
        return [dim if isinstance(dim, int) else sizes.get(dim, 1) if dim else 1 for dim in value.shape]

    return {
        value.name: _invent(value, whole.get(value.name, shape_of(value)))
        for value in inputs
        if value.name not in feeds and not value.type.startswith("optional")
    }


def _require_known(name: str, known: Sequence[str], what: str) -> None:
    if name not in known:
        raise InputError(f"the model has no {what} '{name}'; it has {', '.join(known) or 'none'}")


def _assignments(texts: Sequence[str], known: Sequence[str], what: str) -> Iterator[tuple[str, list[int]]]:
    for text in texts:
        name, equals, numbers = text.rpartition("=")
        parts = numbers.split(",") if numbers else []
        if not equals or not all(part.strip().isdecimal() for part in parts):
            raise InputError(f"'{text}' is not a name, '=' and sizes")
        _require_known(name, known, what)
        yield name, [int(part) for part in parts]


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
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise InputError("reading .pb files needs the package onnx: pip install onnx") from None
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
        raise InputError(f"cannot make up a {value.type} for '{value.name}': give it as {value.name}=JSON")
    if math.prod(max(size, 1) for size in shape) > 1 << 40:
        raise InputError(f"cannot make up '{value.name}': the shape {shape} has too many elements")
    element = value.type.removeprefix("tensor(").removesuffix(")")
    if element == "string":
        return np.full(shape, "text", object)
    name = _NUMPY_NAMES.get(element, element)
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (it teaches numpy the name)
    if "int" in name or name == "bool":
        return np.ones(shape, name)
    return np.random.default_rng(0).random(shape, np.float32).astype(name)
