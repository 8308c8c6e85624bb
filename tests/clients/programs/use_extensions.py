"""Runs a model that needs onnxruntime-extensions."""

import json
import sys

import numpy as np
import onnxruntime
import onnxruntime_extensions

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
session = onnxruntime.InferenceSession(sys.argv[1], options)
feeds = {"text": np.array(["The quick foxes jump!"], object), "x": np.float32([1, -2, 3, -4])}
print(json.dumps([output.tolist() for output in session.run(None, feeds)]))
