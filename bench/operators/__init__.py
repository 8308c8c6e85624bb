"""Times single operators beside ONNX Runtime, to find those that fall off a cliff."""
