"""piper-tts, without its noise: VOICE TEXT"""

import json
import sys

from piper import PiperVoice, SynthesisConfig

chunks = list(
    PiperVoice.load(sys.argv[1]).synthesize(sys.argv[2], SynthesisConfig(noise_scale=0, noise_w_scale=0))
)
audio = [chunk.audio_float_array.tolist() for chunk in chunks]
print(json.dumps({"phonemes": [chunk.phonemes for chunk in chunks], "audio": audio}))
