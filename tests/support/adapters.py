"""LoRA adapter files, written by ONNX Runtime."""

import onnxruntime


def write_adapter(path, **arrays):
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()})
    adapter.export_adapter(str(path))
    return path
