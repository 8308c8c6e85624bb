"""fastembed: CACHE TEXT..."""

import json
import sys

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), 384, "onnx/model.onnx")
print(json.dumps([vector.tolist() for vector in TextEmbedding(NAME, sys.argv[1]).embed(sys.argv[2:])]))
