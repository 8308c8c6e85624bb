"""optimum, greedily, with and without I/O binding: CLASS FOLDER PROMPT..."""

import json
import sys

from optimum import onnxruntime
from transformers import AutoTokenizer

kind, folder, *prompts = sys.argv[1:]
model = getattr(onnxruntime, kind).from_pretrained(folder)
tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left" if "Causal" in kind else "right")
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
inputs = tokenizer(prompts, return_tensors="pt", padding=True)
texts = []
for binds in (False, True):
    model.use_io_binding = binds
    tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False)
    texts.append(tokenizer.batch_decode(tokens, skip_special_tokens=True))
print(json.dumps(texts))
