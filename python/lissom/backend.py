"""The ONNX backend interface (`onnx.backend.base`). It needs the package `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from lissom.options import SessionOptions
from lissom.session import InferenceSession


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping by name, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            names = [value.name for value in self.session.get_inputs()]
            if len(values) != len(names):
                raise ValueError(f"the model takes {len(names)} inputs, not {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = base.namedtupledict("Outputs", [value.name for value in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


Model: TypeAlias = onnx.ModelProto | str | bytes | InferenceSession | BackendRep


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: Model, device: str | None = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords that name attributes of SessionOptions set them."""
        if device and not cls.supports_device(device):
            raise ValueError(f"Lissom runs on the device CPU, not on {device}")
        if isinstance(model, BackendRep):
            return model
        if isinstance(model, InferenceSession):
            return BackendRep(model)
        options = SessionOptions(**{key: kwargs[key] for key in kwargs if hasattr(SessionOptions, key)})
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(InferenceSession(source, options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a list of arrays, at `opset_version` or its newest one."""
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.get("opset_version") or onnx.defs.get_schema(node.op_type, node.domain).since_version
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
