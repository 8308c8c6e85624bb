"""The seeded inputs that recipes are made of."""

import json
from pathlib import Path
from typing import TypeAlias

import numpy as np

Feeds: TypeAlias = dict[str, np.ndarray]


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def tokens(length: int, low: int = 1000, high: int = 20000, batch: int = 1) -> np.ndarray:
    return np.random.default_rng(0).integers(low, high, (batch, length))


def sentence(length: int, batch: int = 1) -> Feeds:
    ids = tokens(length, batch=batch)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def phonemes(length: int, batch: int = 1) -> Feeds:
    """For Piper. Both noise scales are 0, so the sound is repeatable."""
    ids = tokens(length, 14, 40, batch)
    ids[:, 1::2] = 0
    return {"input": ids, "input_lengths": np.full(batch, length), "scales": np.array([0, 1, 0], np.float32)}


def kokoro_phrase(folder: Path, voice: str, text: str, speed: float = 1) -> Feeds:
    """The text is in phonemes. A voice has a style for each length."""
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    styles = np.fromfile(folder / f"{voice}.bin", "<f4").reshape(-1, 1, 256)
    ids = np.array([[vocabulary[symbol] for symbol in f"${text}$"]])
    return {"input_ids": ids, "style": styles[len(text)], "speed": np.array([speed], np.float32)}


def page(batch: int, height: int, width: int) -> Feeds:
    """For a text detector: lines of dark, letter-like marks on light, grainy paper."""
    generator = np.random.default_rng(0)
    ink = np.kron(generator.random((batch, 1, height // 4, width // 2)) < 0.45, np.ones((4, 2), bool))
    rows, columns = np.ogrid[:height, :width]
    ink &= (rows % 32 >= 8) & (rows % 32 < 24) & (columns % 10 < 8) & (columns >= 10) & (columns < width - 10)
    return {"x": np.where(ink, np.float32(-0.9), np.float32(0.9)) + noise(batch, 3, height, width) / 20}
