"""sentence-transformers, which exports the model as it loads it: FOLDER TEXT..."""

import json
import sys

from sentence_transformers import SentenceTransformer

print(json.dumps(SentenceTransformer(sys.argv[1], backend="onnx").encode(sys.argv[2:]).tolist()))
