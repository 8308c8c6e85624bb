"""faster-whisper's voice detection: SPEECH"""

import json
import sys

import numpy as np
from faster_whisper.vad import get_speech_timestamps

print(json.dumps(get_speech_timestamps(np.load(sys.argv[1]))))
