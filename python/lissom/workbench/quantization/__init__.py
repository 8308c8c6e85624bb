"""Making a model's numbers smaller. See docs/quantization.md."""

from lissom.workbench.errors import needs_extra

with needs_extra("onnx", "quantising a model"):
    import onnx  # noqa: F401
