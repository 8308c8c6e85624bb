"""The three tiny models that ONNX Runtime's tutorials load. examples/datasets/make.py makes them."""

import os


def get_example(name: str) -> str:
    """The path of mul_1.onnx, sigmoid.onnx or logreg_iris.onnx."""
    folder = os.path.dirname(os.path.abspath(__file__))
    examples = sorted(file for file in os.listdir(folder) if file.endswith(".onnx"))
    if name not in examples:
        raise FileNotFoundError(f"Unable to find example '{name}': there are {', '.join(examples)}")
    return os.path.join(folder, name)
