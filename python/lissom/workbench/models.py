"""A model argument: its files, a session on it, and its ONNX message."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeAlias

from lissom.options import GraphOptimizationLevel, SessionOptions
from lissom.workbench.errors import InputError, needs_extra

if TYPE_CHECKING:
    import onnx

Source: TypeAlias = str | os.PathLike[str]
"""A path, or hf://OWNER/REPOSITORY[@REVISION]/FILE."""

_HUB_ADDRESS = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


def locate(model: Source) -> Path:
    """The model's file on this machine, with its external data beside it. It is fetched if need be."""
    text = os.fspath(model)
    if not text.startswith("hf://"):
        return Path(text)
    address = _HUB_ADDRESS.fullmatch(text)
    if not address or not _stays_inside(address["repository"]) or not _stays_inside(address["file"]):
        raise InputError(f"{text} is not of the form hf://OWNER/REPOSITORY/FILE")
    return _download(address["repository"], address["revision"], address["file"])


def files(path: Path) -> list[Path]:
    """The model's file, and those of its external data."""
    return [path, *(path.parent / location for location in _external_locations(path))]


def options(threads: int = 0, rewrite: bool = True) -> SessionOptions:
    level = GraphOptimizationLevel.ORT_ENABLE_ALL if rewrite else GraphOptimizationLevel.ORT_DISABLE_ALL
    return SessionOptions(intra_op_num_threads=threads, graph_optimization_level=level)


def read(path: Path, external_data: bool = True) -> "onnx.ModelProto":
    with needs_extra("onnx", "reading a model's graph"):
        import onnx
        from google.protobuf.message import DecodeError
    try:
        model = onnx.load(path, format="protobuf", load_external_data=external_data)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}") from None
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} is not a valid .onnx file: {error}") from None
    if not model.HasField("graph"):
        raise InputError(f"{path} is not a valid .onnx file: it has no graph")
    return model


def nodes(graph: "onnx.GraphProto | onnx.FunctionProto") -> Iterator["onnx.NodeProto"]:
    """Those of its subgraphs too."""
    for node in graph.node:
        yield node
        for subgraph in subgraphs(node):
            yield from nodes(subgraph)


def subgraphs(node: "onnx.NodeProto") -> Iterator["onnx.GraphProto"]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def tensors(model: "onnx.ModelProto") -> Iterator["onnx.TensorProto"]:
    """Every tensor that it stores: in initializers and attributes, subgraphs and functions."""
    graphs = [model.graph]
    for node in (*nodes(model.graph), *(node for function in model.functions for node in nodes(function))):
        graphs += subgraphs(node)
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
    for graph in graphs:
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)


def _external_locations(path: Path) -> list[str]:
    try:
        model = read(path, external_data=False)
    except InputError:  # an .ort file has none, and loading says what is wrong with any other
        return []
    entries = (entry for tensor in tensors(model) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _stays_inside(location: str) -> bool:
    return not re.match(r"[/\\]|\w:", location) and ".." not in re.split(r"[/\\]", location)


def _download(repository: str, revision: str | None, file: str) -> Path:
    with needs_extra("hub", "a model from Hugging Face"):
        import huggingface_hub
        import onnx  # noqa: F401 (without it, external data would go unnoticed)

    def fetch(name: str, folder: Path | None = None) -> Path:
        try:
            return Path(
                huggingface_hub.hf_hub_download(repository, name, revision=revision, local_dir=folder)
            )
        except Exception as error:  # the hub's client, and the HTTP library under it, share no base class
            reason = " ".join(str(error).split())
            raise InputError(f"cannot fetch hf://{repository}/{name}: {reason}") from None

    cached = fetch(file)
    locations = _external_locations(cached)
    if not locations:
        return cached
    # The hub's cache holds links, which readers of external data refuse. These go to a plain folder.
    folder = huggingface_hub.cached_assets_path("lissom", repository, revision or "main")
    for location in locations:
        if not _stays_inside(location):
            raise InputError(f"hf://{repository}/{file} has external data outside its folder: {location}")
        fetch(str(PurePosixPath(file).parent / location), folder)
    return fetch(file, folder)
