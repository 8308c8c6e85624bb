"""sherpa-onnx: the name of a function below, and its arguments."""

import json
import sys

import numpy as np
import sherpa_onnx


def pieces(speech):
    samples = np.load(speech)
    return np.split(samples, range(1600, len(samples), 1600))


def detect(model, speech):
    config = sherpa_onnx.VadModelConfig()
    config.silero_vad.model = model
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
    for piece in pieces(speech):
        detector.accept_waveform(piece)
    segments = []
    while not detector.empty():
        segments.append([detector.front.start, len(detector.front.samples)])
        detector.pop()
    return segments


def recognise(folder, suffix, speech):
    recogniser = sherpa_onnx.OnlineRecognizer.from_transducer(
        tokens=f"{folder}/tokens.txt",
        encoder=f"{folder}/encoder{suffix}",
        decoder=f"{folder}/decoder.onnx",
        joiner=f"{folder}/joiner{suffix}",
        num_threads=1,
    )
    stream = recogniser.create_stream()
    for piece in pieces(speech)[25:85]:
        stream.accept_waveform(16000, piece)
        while recogniser.is_ready(stream):
            recogniser.decode_stream(stream)
    return {"tokens": recogniser.tokens(stream), "scores": recogniser.ys_probs(stream)}


def speak(folder, phonemes):
    voice = sherpa_onnx.OfflineTtsVitsModelConfig(
        model=f"{folder}/voice.onnx", tokens=f"{folder}/tokens.txt", noise_scale=0, noise_scale_w=0
    )
    speaker = sherpa_onnx.OfflineTts(
        sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=voice))
    )
    config = sherpa_onnx.GenerationConfig()
    config.phoneme_codepoints = [[ord(phoneme) for phoneme in phonemes]]
    return np.array(speaker.generate("", config).samples).tolist()


print(json.dumps({"detect": detect, "recognise": recognise, "speak": speak}[sys.argv[1]](*sys.argv[2:])))
