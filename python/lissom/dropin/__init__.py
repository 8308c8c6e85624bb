"""Putting Lissom in ONNX Runtime's place: the work of `lissom shim` and `lissom exec`."""
