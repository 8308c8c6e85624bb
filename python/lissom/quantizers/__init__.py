"""Quantising arrays of weights with NumPy alone, for `lissom quantize` and for ONNX Runtime's quantisers."""
