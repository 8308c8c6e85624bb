"""Text, speech and pictures of any size, as models meet them in use."""

import functools
import json

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw
from scipy.signal import resample_poly
from sklearn.datasets import load_sample_image
from tokenizers import Tokenizer

from bench.corpus import CASES
from bench.engines import load_reference

SENTENCES = [
    "The invoice for twelve crates of lemons is due within 30 days of their arrival.",
    "Is it raining?",
    "Zoë paid €4.50 for a café au lait in 東京, and left no tip.",
    "No.",
    "When the tide went out, the boats lay on their sides in the mud, and the gulls walked among them.",
]
PHONEMES = "ðə bˈoʊts lˈeɪ ɔn ðɛɹ sˈaɪdz ɪnðə mˈʌd, ænd ðə ɡˈʌlz wˈɔːkt ɐmˈʌŋ ðˌɛm."
RATE = 16000


@functools.cache
def _tokenizer(repository):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def token_ids(batch, length, repository="Xenova/all-MiniLM-L6-v2"):
    """The first row is prose that fills the length. The others are sentences, cut to it or padded with 0."""
    texts = [" ".join(SENTENCES * (length // 50 + 1)), *(SENTENCES * batch)[1:batch]]
    rows = [encoding.ids[:length] for encoding in _tokenizer(repository).encode_batch(texts)]
    return np.array([row + [0] * (length - len(row)) for row in rows])


def piper_phrases(batch, length):
    """Feeds that say the start of PHONEMES in `length` ids, without noise. Later rows stop sooner."""
    voice = CASES["piper"].build().model.with_suffix(".onnx.json")
    symbols = json.loads(voice.read_bytes())["phoneme_id_map"]
    ids = np.resize([symbols[symbol][0] for symbol in f"^_{'_'.join(PHONEMES)}_$"], length)
    lengths = np.maximum(length >> np.arange(batch), 1)
    rows = np.where(np.arange(length) < lengths[:, None], ids, 0)
    return {"input": rows, "input_lengths": lengths, "scales": np.float32([0, 1, 0])}


@functools.cache
def _utterance():
    """PHONEMES as Piper speaks them on ONNX Runtime, with digital silence after."""
    (wave,) = load_reference(CASES["piper"].build().model)(piper_phrases(1, 2 * len(PHONEMES) + 3))
    return np.pad(resample_poly(wave.ravel(), RATE, 22050), (0, RATE // 4)).astype(np.float32)


def speech(batch, samples, start=0):
    """Each row starts 0.7 s after the one before."""
    positions = start + np.arange(samples) + 11200 * np.arange(batch)[:, None]
    return _utterance().take(positions, mode="wrap")


def log_mel(batch, frames, start=0):
    """[batch, frames, 80]: the natural logarithm of speech's energy in mel bands, every 10 ms."""
    windows = sliding_window_view(speech(batch, 160 * frames + 240, 160 * start), 400, 1)[:, ::160]
    power = abs(np.fft.rfft(windows * np.hanning(400), 512)) ** 2
    mels = np.log1p(np.linspace(0, RATE / 2, 257) / 700)
    bands = np.maximum(1 - abs(mels[:, None] / mels[-1] * 81 - np.arange(1, 81)), 0)
    return np.log(np.maximum(power @ bands, 1e-10)).astype(np.float32)


def _pixels(images):
    """[batch, 3, height, width], from -1 to 1."""
    return np.ascontiguousarray(np.array(images, np.float32).transpose(0, 3, 1, 2) / 127.5 - 1)


def photographs(batch, height, width):
    """The two that ship with scikit-learn, which credits their makers."""
    names = (["china.jpg", "flower.jpg"] * batch)[:batch]
    return _pixels([Image.fromarray(load_sample_image(name)).resize((width, height)) for name in names])


def printed(batch, height, width, line_height=None):
    """Black text on white: one line that fills the height, unless lines have a height of their own."""
    step, images = line_height or height, [Image.new("RGB", (width, height), "white") for _ in range(batch)]
    for row, image in enumerate(images):
        for line, top in enumerate(range(0, height, step)):
            text = SENTENCES[(row + line) % len(SENTENCES)]
            ImageDraw.Draw(image).text((1, top), text, "black", font_size=max(0.75 * step, 4))
    return _pixels(images)
