"""The whole models that ship with the onnx package's backend tests, and version stamps."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lissom
from support import assert_model, assert_same, load, model, ramp

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def read(files):
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(files)]


def marked(folder):
    trains = folder.name.startswith("test_gradient")
    mark = pytest.mark.xfail(
        reason="Gradient is for training", raises=lissom.errors.NotImplemented, strict=True
    )
    return pytest.param(folder, id=folder.name, marks=[mark] if trains else [])


@pytest.mark.parametrize("folder", [marked(each) for each in sorted((DATA / "simple").iterdir())])
def test_simple(folder):
    graph = onnx.load(folder / "model.onnx")
    defaults = {tensor.name for tensor in graph.graph.initializer}
    names = [value.name for value in graph.graph.input if value.name not in defaults]
    for data in folder.glob("test_data_set_*"):
        feeds = dict(zip(names, read(data.glob("input_*.pb")), strict=True))
        assert_model(graph, feeds, read(data.glob("output_*.pb")))


@pytest.mark.parametrize("rewrite", [False, True])
@pytest.mark.parametrize("file", sorted((DATA / "light").glob("*.onnx")), ids=lambda file: file.stem)
def test_light(file, rewrite):
    """Classic image networks whose weights are all one number, with the inputs of the package's runner."""
    session = load(onnx.load(file), rewrite)
    feeds = {
        value.name: (ramp(*value.shape, dtype=np.float64) / np.prod(value.shape)).astype(np.float32)
        for value in session.get_inputs()
    }
    expected = read(file.parent.glob(f"{file.stem}_output_*.pb"))
    assert_same(session.run(None, feeds), expected, rtol=2e-3 if "densenet" in file.stem else 1e-3, atol=1e-7)


RELU = "(float[2] x) => (float[2] y) { t = Relu(x)  y = Neg(t) }"


def test_a_newer_ir_version_loads_in_silence():
    graph = model(RELU)
    graph.ir_version = onnx.IR_VERSION + 5
    with warnings.catch_warnings(action="error"):
        assert_model(graph, {"x": [-1.0, 2.0]}, [[0.0, -2.0]])


def test_the_newest_opsets_load_in_silence():
    graph = model(RELU)
    graph.opset_import.add(domain="ai.onnx.ml", version=onnx.defs.onnx_ml_opset_version())
    with warnings.catch_warnings(action="error"):
        load(graph)


NEWER_OPSETS = {
    "": onnx.defs.onnx_opset_version() + 1,
    "ai.onnx": 99,
    "ai.onnx.ml": onnx.defs.onnx_ml_opset_version() + 1,
    "ai.onnx.preview": 2,
    "ai.onnx.preview.training": 2,
    "com.microsoft": 2,
}


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize(("domain", "version"), NEWER_OPSETS.items())
def test_a_newer_opset_is_refused(domain, version, in_function):
    graph = model(RELU)
    importer = graph.functions.add(name="F", domain="local") if in_function else graph
    importer.opset_import.add(domain=domain, version=version)
    with pytest.raises(lissom.Error, match=f"opset {version} of {domain or 'ai.onnx'}, .* none newer than"):
        load(graph)
