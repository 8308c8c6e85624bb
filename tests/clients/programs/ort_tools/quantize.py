"""ONNX Runtime's quantisers, and the first output of each result: MODEL TARGET FEEDS METHOD..."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.quant_utils import load_model_with_shape_infer

original, target, feeds = map(Path, sys.argv[1:4])
source, feeds = target / "prepared.onnx", dict(np.load(feeds))


class Rows(quantization.CalibrationDataReader):
    def __init__(self):
        self.rows = zip(*feeds.values(), strict=True)

    def get_next(self):
        row = next(self.rows, None)
        return row and {name: value[None] for name, value in zip(feeds, row, strict=True)}


def static(**options):
    options = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8} | options
    return lambda path: quantization.quantize_static(source, path, Rows(), **options)


def weights_only(kind, **options):
    def quantize(path):
        quantizer = kind(load_model_with_shape_infer(source), block_size=16, **options)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))

    return quantize


METHODS = {
    "dynamic": lambda path: quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8),
    "static": static(per_channel=True),
    "static-operators": static(quant_format=QuantFormat.QOperator),
    "static-percentile": static(calibrate_method=CalibrationMethod.Percentile),
    "2-bit": weights_only(MatMulNBitsQuantizer, bits=2),
    "4-bit": weights_only(MatMulNBitsQuantizer),
    "4-bit-symmetric": weights_only(MatMulNBitsQuantizer, is_symmetric=True),
    "4-bit-qdq": weights_only(MatMulNBitsQuantizer, quant_format=QuantFormat.QDQ),
    "8-bit": weights_only(MatMulNBitsQuantizer, bits=8),
    "nf4": weights_only(MatMulBnb4Quantizer, quant_type=MatMulBnb4Quantizer.NF4),
}

quantization.quant_pre_process(original, source, auto_merge=True)
results = {}
for method in sys.argv[4:]:
    METHODS[method](path := target / f"{method}.onnx")
    results[method] = onnxruntime.InferenceSession(path).run(None, feeds)[0].tolist()
print(json.dumps(results))
