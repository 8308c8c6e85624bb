"""Recipes for recurrent Keras networks with seeded random weights, which tf2onnx writes as loops.

`bench.corpus` runs this module in the environment of requirements/keras.txt.
"""

import sys
from pathlib import Path
from typing import Any

import keras
import onnx
import tensorflow as tf
import tf2onnx
from keras import layers

from bench.corpus import UNTIMED_CASES
from bench.inputs import Feeds, noise, tokens


def export(x: Any, outputs: list[Any], model: Path) -> None:
    network = keras.Model(x, outputs)
    signature = [tf.TensorSpec(x.shape, x.dtype, name="x")]
    function = tf.function(lambda batch: network(batch), input_signature=signature)
    onnx.save(tf2onnx.convert.from_function(function, signature, opset=17)[0], model)


def keras_tagger(model: Path) -> Feeds:
    """Tags BERT's tokens in both directions, and skips the padding."""
    x = keras.Input((None,), dtype="int64")
    embedded = layers.Embedding(
        30522, 24, embeddings_initializer=keras.initializers.RandomNormal(stddev=1), mask_zero=True
    )(x)
    sequence = layers.Bidirectional(layers.LSTM(20, return_sequences=True))(embedded)
    sequence, state = layers.GRU(12, return_sequences=True, return_state=True)(sequence)
    export(x, [layers.Dense(5)(sequence), state], model)
    return {"x": tokens(16)}


def keras_listener(model: Path) -> Feeds:
    """Classifies frames of 80 mel bands."""
    x = keras.Input((None, 80))
    frames = layers.MaxPooling1D(2, padding="same")(
        layers.Conv1D(24, 5, padding="causal", activation="relu")(x)
    )
    frames = layers.GRU(16, return_sequences=True, reset_after=False, go_backwards=True)(frames)
    frames = layers.SimpleRNN(16, return_sequences=True)(layers.LayerNormalization()(frames))
    last, _, cell = layers.LSTM(12, return_state=True)(frames)
    export(x, [layers.Dense(4, activation="softmax")(last), cell], model)
    return {"x": noise(1, 50, 80)}


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    case = UNTIMED_CASES[sys.argv[1]]
    case.save_feeds(globals()[case.name.replace("-", "_")](case.model))
