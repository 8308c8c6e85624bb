"""Models that do what the tests of Rust's `ort` expect of theirs, which the published crate lacks."""

import numpy as np
import onnx
import onnxruntime

from support import model
from support.adapters import write_adapter

_CUSTOM = '<ir_version: 10, opset_import: ["" : 21, "test.customop" : 1]> test '


def _copies(operator, count):
    inputs, outputs = ([f"{role}_{i}" for i in range(count)] for role in ("input", "output"))
    declared = [", ".join(f"float[N] {name}" for name in names) for names in (inputs, outputs)]
    node = f"{', '.join(outputs)} = test.customop.{operator}({', '.join(inputs)})"
    return model(f"{_CUSTOM}({declared[0]}) => ({declared[1]}) {{ {node} }}")


def write_models(folder):
    models = {
        "upsample": model(
            '(float[N,H,W,3] x) => (float[N,?,?,3] y) { y = Resize(x, "", scales) }',
            21,
            scales=np.float32([1, 2, 2, 1]),
        ),
        "lora_model": model(
            """(float[4,4] x, float[4] shift) => (float[4,4] output) {
                product = MatMul(x, w)
                output = Add(product, shift)
            }""",
            21,
            w=np.ones((4, 4), np.float32),
            shift=np.zeros(4, np.float32),
        ),
        "custom_op_test": model(
            _CUSTOM
            + """(float[3,5] a, float[3,5] b) => (int32[3,5] y) {
                mixed = test.customop.CustomOpOne(a, b)
                y = test.customop.CustomOpTwo(mixed)
            }"""
        ),
        "attr_tester": model(
            _CUSTOM
            + """(float[5] input_0) => (float[5] y) {
                twice = test.customop.AttrTesterIntFloat
                    <a_int = 1, a_float = 2.0, ints = [3, 4, 5], floats = [6.0, 7.0, 8.0]>(input_0)
                y = test.customop.AttrTesterString
                    <a_string = "iamastring", strings = ["more", "strings"]>(twice)
            }"""
        ),
        "copy_2_inputs_2_outputs": _copies("CopyTensorArrayAllVariadic", 2),
        "copy_3_inputs_3_outputs": _copies("CopyTensorArrayCombined", 3),
    }
    folder.mkdir(parents=True)
    for name, proto in models.items():
        onnx.save(proto, folder / f"{name}.onnx")
    write_adapter(folder / "adapter.orl", shift=np.float32([150, 172, 194, 216]))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "upsample.ort")
    onnxruntime.InferenceSession(folder / "upsample.onnx", options)
