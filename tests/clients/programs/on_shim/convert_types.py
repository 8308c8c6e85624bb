"""What each method of TypeHelper returns, or null where it raises ValueError: MODEL"""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.transformers.io_binding_helper import TypeHelper

session = onnxruntime.InferenceSession(sys.argv[1])
names = [value.name for value in (*session.get_inputs(), *session.get_outputs())]
numpy_types = sorted({bool, *np.sctypeDict.values()}, key=str)
ARGUMENTS = {
    "ort_type": [[f"tensor({name.lower()})"] for name in onnx.TensorProto.DataType.keys()],  # noqa: SIM118
    "numpy_type": [[kind] for kind in numpy_types],
    "torch_type": [[kind] for kind in vars(torch).values() if isinstance(kind, torch.dtype)],
    "get_io": [[session]],
    "get": [[session, name] for name in names],
}


def result(method, arguments):
    try:
        return str(getattr(TypeHelper, method)(*arguments))
    except ValueError:
        return None


results = {
    method: [result(method, arguments) for arguments in ARGUMENTS[kind]]
    for method in dir(TypeHelper)
    if (kind := next(filter(method.startswith, ARGUMENTS), None))
}
print(json.dumps(results))
