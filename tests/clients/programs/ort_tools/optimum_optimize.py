"""optimum's ORTOptimizer on each exported model in a folder: FOLDER TARGET LEVEL..."""

import json
import sys
from pathlib import Path

from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer

folder, target, *levels = sys.argv[1:]
for source in sorted(Path(folder).glob("*/")):
    files = sorted(path.name for path in source.glob("*.onnx"))
    for level in levels:
        optimizer = ORTOptimizer.from_pretrained(source, file_names=files)
        optimizer.optimize(
            AutoOptimizationConfig.with_optimization_level(level), Path(target, source.name, level)
        )
print(json.dumps(sorted(str(path.relative_to(target)) for path in Path(target).rglob("*.onnx"))))
