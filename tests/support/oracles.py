"""Cases for which onnx.reference is not the judge."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime

from support.cases import Case
from support.models import reference
from support.values import TOLERANCES, as_value


def run_onnxruntime(model, feeds):
    """Without its optimisations, which would replace the operators under test."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def is_narrow(value):
    return isinstance(value, np.ndarray) and value.dtype in TOLERANCES and value.itemsize < 4


class WideCase(Case):
    """Judged in float32 if its inputs are narrower, since rounding each stage loses more than Lissom does."""

    def judge(self, model, feeds):
        return reference(model, feeds)

    def check(self):
        __tracebackhide__ = True
        if self.error is None and self.expected is None:
            values = [as_value(value) for value in self.inputs]
            wide = replace(self, inputs=[x.astype(np.float32) if is_narrow(x) else x for x in values])
            narrow = next((x.dtype for x in values if is_narrow(x)), np.float32)
            self.expected = [
                y.astype(narrow) if y.dtype == np.float32 else y for y in self.judge(*wide.build())
            ]
        super().check()


class OrtCase(WideCase):
    """Judged by ONNX Runtime, for its own operators and for what onnx.reference lacks."""

    def judge(self, model, feeds):
        model.ir_version = 10
        model.opset_import[0].version = min(model.opset_import[0].version, 22)
        if self.op == "MultiHeadAttention":  # nothing else tells it the type of `qk`
            model.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return run_onnxruntime(model, feeds)


def contrib(op, inputs, attributes=None, **settings):
    return OrtCase(op, inputs, attributes or {}, domain="com.microsoft", **settings)
