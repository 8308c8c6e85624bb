"""An application for PyInstaller: MODEL FEEDS"""

import json
import sys

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

try:
    onnxruntime.InferenceSession("absent.onnx")
except NoSuchFile:
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
output = session.run(None, dict(np.load(sys.argv[2])))[0]
providers = [device.ep_name for device in onnxruntime.get_ep_devices()]
print(json.dumps({"output": output.tolist(), "providers": providers}))
