"""Every name of ONNX Runtime's package is in Lissom's, and calls take the same arguments."""

import enum
import importlib
import inspect

import numpy as np
import onnxruntime
import pytest

import lissom
from support import assert_same, model

MODULES = ["", ".capi.onnxruntime_inference_collection", ".capi._pybind_state", ".backend", ".datasets"]

LEFT_OUT = {
    # ONNX Runtime's own tables of schemas and kernels, from which it makes its documents.
    *("get_all_operator_schema", "get_all_opkernel_def", "get_registered_ep_kernel_defs"),
    *("opkernel", "schemadef"),
    # What only passes between its two layers.
    *("SessionObjectInitializer", "get_session_initializer"),
    *("GetInitializerLocationWrapperFunc", "make_get_initializer_location_func_wrapper"),
}

# These are attributes only once something has imported them. The shim supplies the tools.
SUBMODULES = {"backend", "backend_rep", "datasets", "quantization", "tools", "transformers"}
MISSING = object()

NEGATION = model("(float[2] x) => (float[2] y) { y = Neg(x) }", 21).SerializeToString()
X = np.float32([1, 2])


def is_its_own(value):
    """Not what the module merely imports from Python's library or from another package."""
    origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return origin is None or origin.startswith("onnxruntime")


def public(owner):
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}


def pairs(module):
    """Each public name of the module and of its classes, with both packages' objects."""
    theirs, ours = (importlib.import_module(package + module) for package in ("onnxruntime", "lissom"))
    for name, value in public(theirs).items():
        is_submodule = inspect.ismodule(value) and name in SUBMODULES
        if name in LEFT_OUT or is_submodule or not is_its_own(value):
            continue
        yield name, value, getattr(ours, name, MISSING)
        if inspect.isclass(value) and hasattr(ours, name):
            yield from members(name, value, getattr(ours, name))


def members(name, theirs, ours):
    if issubclass(ours, enum.Enum):
        for member, value in theirs.__members__.items():
            yield f"{name}.{member}", int(value), ours.__members__.get(member, MISSING)
        return
    fields = {field: None for base in ours.__mro__ for field in inspect.get_annotations(base)}
    for member in ["__init__", *(each for each in dir(theirs) if not each.startswith("_"))]:
        yield f"{name}.{member}", getattr(theirs, member), getattr(ours, member, fields.get(member, MISSING))


@pytest.mark.parametrize("module", MODULES)
def test_no_name_is_missing(module):
    found = list(pairs(module))
    assert found and [name for name, _, ours in found if ours is MISSING] == []


def test_the_stand_in_gets_every_name():
    names = {name for name, _, _ in pairs("") if "." not in name}
    assert names - set(lissom.__all__) == set()


@pytest.mark.parametrize("module", MODULES)
def test_constants_agree(module):
    constants = [(name, a, b) for name, a, b in pairs(module) if isinstance(a, int | str)]
    assert [name for name, theirs, ours in constants if theirs != ours] == []


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


@pytest.mark.parametrize("module", MODULES)
def test_keywords_agree(module):
    """Those of the functions that ONNX Runtime writes in Python."""
    differing = {}
    for name, theirs, ours in pairs(module):
        if inspect.isfunction(getattr(theirs, "__func__", theirs)) and callable(ours):
            takes_any = any(
                each.kind == each.VAR_KEYWORD for each in inspect.signature(ours).parameters.values()
            )
            if (lacking := set(keywords(theirs)) - set(keywords(ours))) and not takes_any:
                differing[name] = lacking
    assert differing == {}


@pytest.fixture(params=[lissom, onnxruntime], ids=["lissom", "oracle"])
def ort(request):
    return request.param


def test_a_sessions_private_attributes(ort, tmp_path):
    path, options = tmp_path / "m.onnx", ort.SessionOptions()
    path.write_bytes(NEGATION)
    options.intra_op_num_threads = 1
    from_bytes, from_file = ort.InferenceSession(NEGATION, options), ort.InferenceSession(path)
    assert (from_bytes._model_bytes, from_bytes._model_path) == (NEGATION, None)
    assert (from_file._model_bytes, from_file._model_path) == (None, str(path))
    assert from_bytes._providers == ["CPUExecutionProvider"]
    assert from_bytes._provider_options == {"CPUExecutionProvider": {}}
    assert from_bytes._sess_options.intra_op_num_threads == 1
    assert [each.name for each in from_bytes._inputs_meta + from_bytes._outputs_meta] == ["x", "y"]
    assert_same(from_bytes._sess.run(["y"], {"x": X}, None), [-X])
    assert (from_bytes._sess.webgpu_context_id(), from_bytes._sess.is_webgpu_graph_capture_enabled()) == (
        -1,
        False,
    )


def test_the_lower_layer(ort):
    """As PyTorch's back end and optimum call it."""
    lower = ort.capi._pybind_state
    session = lower.InferenceSession(lower.get_default_session_options(), NEGATION, False, False)
    session.initialize_session(["CPUExecutionProvider"], [{}], set())
    cpu = lower.OrtDevice(lower.OrtDevice.cpu(), lower.OrtDevice.default_memory(), 0)
    value = ort.OrtValue.ortvalue_from_numpy(X)
    binding = lower.SessionIOBinding(session)
    binding.bind_ortvalue_input("x", value._get_c_value())
    binding.bind_output("y", cpu)
    session.run_with_iobinding(binding, None)
    assert_same([ort.OrtValue(binding.get_outputs()[0]).numpy()], [-X])


def test_running_on_vectors(ort):
    lower, cpu = ort.capi._pybind_state, ort.OrtDevice.make("cpu", 0)._get_c_device()
    feeds, fetches = lower.OrtValueVector(), lower.OrtValueVector()
    feeds.push_back(X.copy().__dlpack__())
    ort.InferenceSession(NEGATION).run_with_ortvaluevector(
        ort.RunOptions(), ["x"], feeds, ["y"], fetches, [cpu]
    )
    assert (len(fetches), fetches.element_type_at(0)) == (1, 1)
    assert_same([ort.OrtValue.from_dlpack(each).numpy() for each in fetches.to_dlpacks(None)], [-X])


def test_enumerations_print_as_names(ort):
    level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert str(level) == f"{level}" == "GraphOptimizationLevel.ORT_DISABLE_ALL"
