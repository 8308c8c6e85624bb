"""onnxruntime.datasets"""

from lissom.datasets import get_example as get_example
