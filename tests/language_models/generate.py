"""Runs onnxruntime-genai, on whichever engine it finds: JOBS.json

A job has a model's `folder`, an `overlay` for its configuration, variables for the `environment`, and a
`scenario` from this module. Its `result` is an .npz file, which gets each step's logits and scores, and the
sequence, or else genai's error.

With a `guide`, which is an earlier result, each step chooses by the guide's scores instead of its own.
Both runs then see the same tokens, even after a near tie.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime_genai as genai

MAX_LENGTH = 96
PAD = 3
SPECIAL = [0, 1, 2, PAD, 256]  # these stand for an image, or end the text


def tokens(count, seed=0):
    return np.random.default_rng(seed).integers(PAD + 1, 256, count, np.int32)


class Generation:
    def __init__(self, model, guide):
        self.model, self.guide = model, guide
        self.logits, self.scores, self.banned = [], [], [*SPECIAL]

    def start(self, prompts, **options):
        settings = genai.GeneratorParams(self.model)
        settings.set_search_options(
            max_length=MAX_LENGTH, batch_size=len(prompts), do_sample=False, **options
        )
        self.generator = genai.Generator(self.model, settings)
        if self.model.type == "whisper":
            inputs = genai.NamedTensors()
            inputs["audio_features"] = np.random.default_rng(0).standard_normal(
                (len(prompts), 80, 3000), np.float32
            )
            inputs["input_ids"] = np.array(prompts)
            self.generator.set_inputs(inputs)
        else:
            self.generator.append_tokens(np.array(prompts))

    def step(self, count):
        """Never takes a token twice, since random weights would soon repeat one for ever."""
        for _ in range(count):
            self.logits.append(np.array(self.generator.get_logits()))
            self.scores.append(self.logits[-1].copy())
            self.scores[-1][..., self.banned] = -1000
            scores = self.scores[-1] if self.guide is None else self.guide[len(self.scores) - 1]
            self.banned.extend(scores.argmax(-1).flat)
            self.generator.set_logits(scores)
            self.generator.generate_next_token()
        # Runs the last token. append_tokens would skip it, and leave its row of the cache unwritten.
        self.generator.get_logits()


def greedy(generation):
    """Starts inside a sliding window, and goes on until its cache has been compacted."""
    generation.start([tokens(10)])
    generation.step(48)


def batch(generation):
    generation.start([tokens(20, seed) for seed in range(2)])
    generation.step(16)


def padded(generation):
    lengths = 20, 7, 19
    generation.start([np.pad(tokens(n, seed=n), (0, 20 - n), constant_values=PAD) for n in lengths])
    generation.step(12)


def beams(generation):
    generation.start([tokens(12)], num_beams=3)
    generation.step(12)


def rewound(generation):
    """Takes back a few tokens, and then all."""
    generation.start([tokens(8)])
    for length in (10, 0):
        generation.step(6)
        generation.generator.rewind_to(length)
        generation.generator.append_tokens(tokens(5, seed=length + 1))
    generation.step(6)


def continued(generation):
    """A chat of three turns."""
    generation.start([tokens(24)])
    for length in (3, 21):
        generation.step(6)
        generation.generator.append_tokens(tokens(length, seed=length))
    generation.step(6)


def run(job):
    config = genai.Config(job["folder"])
    config.overlay(json.dumps(job["overlay"]))
    config.clear_providers()
    guide = np.load(job["guide"]).get("scores") if job["guide"] else None
    generation = Generation(genai.Model(config), guide)
    globals()[job["scenario"]](generation)
    sequence = generation.generator.get_sequence(0)
    return {"logits": generation.logits, "scores": generation.scores, "sequence": sequence}


for job in json.loads(Path(sys.argv[1]).read_text()):
    try:
        with mock.patch.dict(os.environ, job["environment"]):
            result = run(job)
    except RuntimeError as error:
        result = {"error": str(error)}
    np.savez(job["result"], **result)
