"""kokoro-onnx: MODEL VOICES VOICE TEXT"""

import json
import sys

from kokoro_onnx import Kokoro

model, voices, voice, text = sys.argv[1:]
wave, _ = Kokoro(model, voices).create(text, voice, trim=False)
print(json.dumps(wave.tolist()))
