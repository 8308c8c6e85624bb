"""silero-vad: SPEECH"""

import json
import sys

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

print(json.dumps(get_speech_timestamps(torch.from_numpy(np.load(sys.argv[1])), load_silero_vad(onnx=True))))
