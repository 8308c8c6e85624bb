"""optimum's ORTQuantizer, dynamic and static, and the embeddings of each result: FOLDER TARGET FEEDS"""

import json
import sys
from pathlib import Path

import numpy as np
from datasets import Dataset
from optimum.onnxruntime import ORTModelForFeatureExtraction, ORTQuantizer
from optimum.onnxruntime.configuration import AutoCalibrationConfig, AutoQuantizationConfig

folder, target, feeds = map(Path, sys.argv[1:])
feeds = dict(np.load(feeds))
results = {}
for method in ("dynamic", "static"):
    quantizer = ORTQuantizer.from_pretrained(folder)
    config = AutoQuantizationConfig.avx2(
        method == "static", per_channel=True, operators_to_quantize=["MatMul"]
    )
    ranges = None
    if config.is_static:
        dataset = Dataset.from_dict(feeds)
        ranges = quantizer.fit(
            dataset,
            AutoCalibrationConfig.minmax(dataset),
            onnx_augmented_model_name=target / "augmented.onnx",
            operators_to_quantize=config.operators_to_quantize,
        )
    quantizer.quantize(config, target / method, calibration_tensors_range=ranges, file_suffix="")
    results[method] = ORTModelForFeatureExtraction.from_pretrained(target / method)(**feeds)[0].tolist()
print(json.dumps(results))
