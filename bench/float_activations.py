"""A dynamically quantised model without the rounding of its activations.

Its weights stay as they are, so it is nearer to the quantised model than the original is, and bounds a fault
more tightly.
"""

from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx.helper import make_node


def _unrounded(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    if node.op_type == "DynamicQuantizeLinear":
        quantized, scale, zero_point = node.output
        yield make_node("Identity", node.input, [quantized])
        for name, value in ((scale, 1), (zero_point, 0)):
            yield make_node(
                "Constant", [], [name], value=onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, [], [value])
            )
    elif node.op_type == "MatMulInteger":
        quantized, weights, _, zero_point = node.input
        wide_weights, wide_zero, centred = (
            f"{node.output[0]}/{part}" for part in ("weights", "zero", "centred")
        )
        yield make_node("Cast", [weights], [wide_weights], to=onnx.TensorProto.FLOAT)
        yield make_node("Cast", [zero_point], [wide_zero], to=onnx.TensorProto.FLOAT)
        yield make_node("Sub", [wide_weights, wide_zero], [centred])
        yield make_node("MatMul", [quantized, centred], node.output)
    else:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":  # of MatMulNBits
                attribute.i = 0
        yield node


def derive(source: Path, name: str = "float-activations.onnx") -> Path:
    """Writes it beside the source, whose external data it shares, unless it is there."""
    target = source.with_name(name)
    if not target.exists():
        model = onnx.load(source, load_external_data=False)
        nodes = [each for node in model.graph.node for each in _unrounded(node)]
        del model.graph.node[:], model.graph.value_info[:]
        model.graph.node.extend(nodes)
        onnx.save(model, source.with_name("partial.onnx"))
        source.with_name("partial.onnx").replace(target)
    return target
