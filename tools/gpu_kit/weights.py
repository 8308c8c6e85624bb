"""Real models without their large weights, which are drawn again where they run.

A tensor travels as a sample of its elements and the scale of each of its rows, so the model keeps its graph,
its speed and about the range of its values. `python -m tools.gpu_kit.weights SKETCHES CORPUS` draws them.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

_SAMPLE_SIZE = 256
_LEAST_ELEMENTS = 16 << 10
_LEAST_MODEL_BYTES = 3 << 20  # a smaller model travels whole

Sketches = dict[str, np.ndarray]


def _tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    constants = (attribute.t for node in model.graph.node for attribute in node.attribute if attribute.t.dims)
    return ((f"tensor{i}", tensor) for i, tensor in enumerate([*model.graph.initializer, *constants]))


def _is_large(array: np.ndarray) -> bool:
    return array.size >= _LEAST_ELEMENTS and array.dtype in (np.float32, np.int8, np.uint8)


def _sketch(key: str, array: np.ndarray) -> Sketches:
    rows = array.reshape(len(array) if array.ndim > 1 else 1, -1)
    scales = np.ones((1, 1), array.dtype)
    if array.dtype.kind == "f":
        scales = np.sqrt(np.square(rows).mean(1, keepdims=True))
        rows = rows / np.where(scales > 0, scales, 1)
    sample = np.random.default_rng(0).choice(rows.ravel(), _SAMPLE_SIZE)
    if array.dtype.kind == "f":  # the mean of so few is off by enough to add up over a long row
        sample += rows.mean() - sample.mean()
    return {f"{key}.shape": np.array(array.shape), f"{key}.sample": sample, f"{key}.scales": scales}


def _draw(key: str, sketches: Mapping[str, np.ndarray], generator: np.random.Generator) -> np.ndarray:
    shape, sample, scales = (sketches[f"{key}.{part}"] for part in ("shape", "sample", "scales"))
    picks = generator.integers(0, _SAMPLE_SIZE, shape.prod(), np.uint8)
    drawn: np.ndarray = (sample[picks].reshape(len(scales), -1) * scales).reshape(shape)
    return drawn


def _skip_final_softmax(graph: onnx.GraphProto) -> None:
    """Drawn weights saturate it, and outputs of only 0 and 1 would hide most errors."""
    producers = {name: node for node in graph.node for name in node.output}
    node = producers[graph.output[0].name]
    while node.op_type == "Identity" and node.input[0] in producers:
        node = producers[node.input[0]]
    if node.op_type == "Softmax":
        node.op_type = "Identity"
        del node.attribute[:]


def shrink(case: Path, target: Path) -> None:
    """From a folder of the corpus."""
    model, sketches = onnx.load(case / "model.onnx"), Sketches()
    for key, tensor in _tensors(model) if model.ByteSize() >= _LEAST_MODEL_BYTES else ():
        if _is_large(array := numpy_helper.to_array(tensor)):
            sketches |= _sketch(key, array)
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, dims=tensor.dims))
    if sketches:
        _skip_final_softmax(model.graph)
    with np.load(case / "feeds.npz") as archive:
        for name, array in archive.items():
            sketches |= _sketch(f"feed.{name}", array) if _is_large(array) else {f"feed.{name}.whole": array}
    target.mkdir(parents=True)
    onnx.save(model, target / "model.onnx")
    np.savez(target / "sketches.npz", allow_pickle=False, **sketches)


def grow(source: Path, case: Path) -> None:
    """Into a folder of the corpus. Every machine draws the same numbers."""
    model, generator = onnx.load(source / "model.onnx"), np.random.default_rng(0)
    with np.load(source / "sketches.npz") as archive:
        sketches = dict(archive)
    for key, tensor in _tensors(model):
        if f"{key}.shape" in sketches:
            tensor.CopyFrom(numpy_helper.from_array(_draw(key, sketches, generator), tensor.name))
    feeds = {}
    for key, _, part in (each.rpartition(".") for each in sketches if each.startswith("feed.")):
        if part in ("whole", "shape"):
            array = sketches[f"{key}.whole"] if part == "whole" else _draw(key, sketches, generator)
            feeds[key.removeprefix("feed.")] = array
    case.mkdir(parents=True)
    onnx.save(model, case / "model.onnx")
    np.savez(case / "feeds.npz", allow_pickle=False, **feeds)


if __name__ == "__main__":
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        grow(folder, Path(sys.argv[2]) / folder.name)
