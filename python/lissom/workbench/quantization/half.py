"""Float16 for the weights and the work around them. The model's inputs and outputs stay as they are.

Nodes that have weights are converted, and those that are safe in float16 follow where their inputs already
are. The rest, such as powers, exponentials, sums and whatever computes positions or masks, stay in float32.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from lissom.workbench.precision import FLOAT16_SUFFIX
from lissom.workbench.quantization.editor import Editor, operator

_FLOAT, _HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16

_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "Einsum", "LSTM", "GRU", "RNN"}
_FOLLOWING = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Max", "Min", "Clip", "Where"),
    *("Relu", "LeakyRelu", "PRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Gelu", "Softmax"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize", "Pad", "LayerNormalization"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Identity", "Shape"),
    *("Concat", "Split", "Slice", "DepthToSpace", "SpaceToDepth"),
}


def float16(editor: Editor) -> None:
    editor.rewrite(_Converter(editor).visit)


class _Converter:
    """A converted node writes a float16 twin of each result, and a cast gives the result its old name."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._opset = next((entry.version for entry in editor.model.opset_import if not entry.domain), 1)
        values = [v for graph in editor.graphs() for v in (*graph.input, *graph.value_info, *graph.output)]
        self._floats = {value.name for value in values if value.type.tensor_type.elem_type == _FLOAT}
        self._floats.update(t.name for t in editor.model.graph.initializer if t.data_type == _FLOAT)
        self._twins: dict[str, str] = {}

    def visit(self, node: onnx.NodeProto) -> bool:
        editor = self._editor
        if editor.is_kept(node) or operator(node) not in _WEIGHTED | _FOLLOWING:
            return False
        schema = onnx.defs.get_schema(node.op_type, self._opset)
        # The operator's main type, which may not be that of all its floats: Resize's scales have their own.
        main = schema.inputs[node.op_type == "Where"].type_str
        inputs, outputs = (
            _of_type(main, schema.inputs, node.input),
            _of_type(main, schema.outputs, node.output),
        )
        if not self._suits(node, [node.input[i] for i in inputs]):
            return False
        for i in inputs:
            node.input[i] = self._twin(node.input[i])
        results = [node.output[i] for i in outputs]
        for i, name in zip(outputs, results, strict=True):
            node.output[i] = self._twins[name] = editor.name(name + FLOAT16_SUFFIX)
        editor.put(node)
        for name in results:
            editor.emit("Cast", [self._twins[name]], name, to=_FLOAT)
        editor.changed[node.op_type] += 1
        return True

    def _suits(self, node: onnx.NodeProto, inputs: Sequence[str]) -> bool:
        constants = [name for name in inputs if self._editor.tensor(name)]
        computed = [name for name in inputs if name not in constants]
        if not self._floats.intersection(inputs) or not all(_fits(self._editor.floats(c)) for c in constants):
            return False
        follows = bool(computed) and all(name in self._twins for name in computed)
        return follows or (node.op_type in _WEIGHTED and bool(constants))

    def _twin(self, name: str) -> str:
        editor = self._editor
        if (array := editor.floats(name)) is not None:
            return editor.shared(lambda: {"float16": array.astype(np.float16)}, name)[0]
        return self._twins.get(name) or editor.derive("Cast", [name], "float16", to=_HALF)[0]


def _of_type(
    kind: str, parameters: Sequence[onnx.defs.OpSchema.FormalParameter], names: Sequence[str]
) -> list[int]:
    last = len(parameters) - 1
    return [i for i, name in enumerate(names) if name and parameters[min(i, last)].type_str == kind]


def _fits(constant: np.ndarray | None) -> bool:
    """Its largest number neither overflows nor, like an epsilon, loses its digits."""
    if constant is None:
        return False
    largest, limits = float(max(constant.max(), -constant.min())), np.finfo(np.float16)
    return largest == 0 or float(limits.smallest_normal) <= largest <= float(limits.max)
