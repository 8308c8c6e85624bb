"""Real models' inputs at any size. Words come from a small stock, so that few rows of a table are read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.corpus import CASES
from bench.inputs import Feeds, noise, sentence, tokens


@dataclass(frozen=True)
class Service:
    case: str
    feeds: Callable[[int], Feeds]
    largest: int
    """Sizes run from 1 to this."""

    @property
    def model(self) -> Path:
        return CASES[self.case].build().model


def _decoder_step(past: int) -> Feeds:
    cache = noise(1, 3, past, 64)
    caches = {f"past_key_values.{layer}.{part}": cache for layer in range(30) for part in ("key", "value")}
    return {"input_ids": tokens(1), "attention_mask": np.ones((1, past + 1), np.int64), **caches}


SERVICES = {
    "minilm": Service("minilm-16", sentence, 48),
    "ocr-read": Service("ocr-read", lambda size: {"x": noise(1, 3, 48, 15 + size)}, 113),
    "decoder": Service("smollm2-decode", _decoder_step, 128),
}
