"""ONNX Runtime's converter to its own format, by its command line: MODEL TARGET"""

import json
import subprocess
import sys
from pathlib import Path

model, target = sys.argv[1:]
converter = sys.executable, "-m", "onnxruntime.tools.convert_onnx_models_to_ort"
subprocess.run([*converter, model, "--output_dir", target, "--enable_type_reduction"], check=True)
print(json.dumps(sorted(path.name for path in Path(target).iterdir())))
