"""The older operators of com.microsoft. tests/differential compares many more nodes with ONNX Runtime."""

from dataclasses import replace

import numpy as np

from support import ramp, random, table
from support.oracles import contrib

test_cdist = table(
    contrib("CDist", [[[0.0, 0.0], [3.0, 4.0]], [[3.0, 4.0]]], expected=[[[25.0], [0.0]]]),
    contrib("CDist", [random(5, 40), random(37, 40, seed=1)], {"metric": "euclidean"}),
    contrib("CDist", [np.eye(2), np.float64([[1, 4]])], {"metric": "euclidean"}),
    contrib("CDist", [random(2, 3), random(2, 4)], error="'B' must have the shape"),
    contrib("CDist", [random(2, 3), random(2, 3)], {"metric": "cosine"}, error="cosine"),
)

test_murmur_hash = table(
    contrib("MurmurHash3", [["", "foo"]], expected=[np.uint32([0, 4138058784])]),
    contrib("MurmurHash3", [["four", "日本語 and more"]], {"seed": 42, "positive": 0}),
    contrib("MurmurHash3", [np.int32([[3, -1], [0, 7]])], {"seed": -1}),
    contrib("MurmurHash3", [np.float64([1.5, -0.0])]),
)

CODES = [
    random(*shape, dtype=np.uint8, low=0, high=256) for shape in [(9, 20), (5, 20), (2, 20), (20,), (20,)]
]
SCALES, ZEROS = [np.float32(0.01 * i) for i in range(1, 6)], [np.uint8(100 + i) for i in range(5)]
IDS, FLAGS = np.int32([[1, 8, 3], [0, 2, 2]]), np.int32([[1, 1, 1], [1, 0, 0]])


def embedding(ids=IDS, segments=FLAGS, scales=SCALES, **settings):
    inputs = [ids, segments, *CODES, FLAGS, *scales, *ZEROS]
    return contrib("QEmbedLayerNormalization", inputs, outputs=2, **settings)


test_quantized_embedding = table(
    embedding(),
    embedding(ids=IDS + 1, error="index 9"),
    embedding(segments=None, error="'segment_ids' and 'segment_embedding' must be given together"),
    embedding(scales=[random(20), *SCALES[1:]], error="'word_embedding_scale' must have the shape"),
)

test_inverse = table(
    contrib("Inverse", [[[0.0, 2.0], [4.0, 0.0]]], expected=[[[0.0, 0.25], [0.5, 0.0]]]),
    contrib("Inverse", [random(2, 3, 9, 9) + np.eye(9, dtype=np.float32)[::-1] * 9]),
    [
        contrib("Inverse", [x], expected=[np.linalg.inv(x)])
        for x in (random(2, size, size, dtype=np.float64) for size in (16, 17, 35, 83))
    ],
    contrib("Inverse", [[[0.0]]], expected=[[[np.inf]]]),
    contrib("Inverse", [random(2, 3)], error="square"),
)

test_unique = table(
    contrib(
        "Unique",
        [[2.0, 1.0, 1.0, 3.0, 2.0]],
        outputs=3,
        expected=[[2.0, 1.0, 3.0], [0, 1, 1, 2, 0], [2, 2, 1]],
    ),
    contrib("Unique", [[np.nan, 0.0, np.nan, -0.0]], outputs=3),
    contrib("Unique", [random(2, 2)], outputs=3, error="rank 1"),
)

test_unfold_tensor = table(
    contrib("UnfoldTensor", [[1, 2, 3, 4]], {"size": 3}, expected=[[[1, 2, 3], [2, 3, 4]]]),
    contrib("UnfoldTensor", [ramp(2, 7, 3)], {"size": 3, "step": 2, "dim": 1}),
    contrib(
        "UnfoldTensor", [ramp(2, 2)], {"size": 2, "step": 2**63 - 1, "dim": 0}, expected=[ramp(2, 2).T[None]]
    ),
    contrib("UnfoldTensor", [ramp(3)], {"size": 4}, error="size is 4"),
    contrib("UnfoldTensor", [ramp(3)], {"size": 1, "step": 0}, error="step"),
)

test_time_warping = table(
    contrib(
        "DynamicTimeWarping",
        [[[0.0, 1.0, 9.0], [9.0, 5.0, 0.0]]],
        expected=[np.int32([[0, 0, 1], [0, 1, 2]])],
    ),
    contrib("DynamicTimeWarping", [random(1, 12, 50)]),
    contrib("DynamicTimeWarping", [random(2, 2, 2)], error="one matrix"),
)

SOURCE = [1, 5, 3, 4, 5, 6]

test_bifurcation = table(
    contrib(
        "BifurcationDetector", [SOURCE, [9], 0, [1, 5, 4, 0, 0, 0, 0]], outputs=2, expected=[[9, 1, 5, 4], 4]
    ),
    contrib("BifurcationDetector", [SOURCE, [9, 5], [0]], outputs=2, expected=[[9, 5], [-1]]),
    contrib("BifurcationDetector", [SOURCE, [9], -1, [1]], outputs=2, error="prev_suffix_match_idx is -1"),
    contrib("BifurcationDetector", [SOURCE, [9], 5, [1]], outputs=2, error="2 predicted tokens, not 1"),
    contrib(
        "BifurcationDetector", [SOURCE, [9], 0], {"min_ngram_size": 4}, outputs=2, error="min_ngram_size"
    ),
)


def crop(batches=(1, 0), size=(3, 4), mode="bilinear", **settings):
    boxes = np.float32([[0, 0, 1, 1], [0.9, -0.2, 0.1, 0.7]])
    inputs = [random(2, 19, 5, 6), boxes, np.int32(batches), np.int32(size)]
    return contrib("CropAndResize", inputs, {"mode": mode, "extrapolation_value": 7.0}, **settings)


test_crop_and_resize = table(
    crop(),
    crop(size=(1, 5), mode="nearest"),
    crop(batches=(0, 2), error="batch index 2"),
    crop(size=(0, 2), error="crop_size must be positive"),
    crop(mode="bicubic", error="bicubic"),
)

LINE, MASK = np.float32([[[1, 2, 9, 4, 3]]]), np.int32([[[1, 1, 0, 1, 1]]])

test_masked_pool = table(
    contrib(
        "MaxpoolWithMask",
        [LINE, MASK],
        {"kernel_shape": [3], "strides": [3], "pads": [0, 1]},
        expected=[[[[2.0, 4.0]]]],
    ),
    contrib("MaxpoolWithMask", [random(2, 3, 4, 5), MASK[None].repeat(4, 2)], {"kernel_shape": [2, 2]}),
    contrib("MaxpoolWithMask", [LINE, MASK[..., :4]], {"kernel_shape": [2]}, error="'M' must have the shape"),
    contrib("MaxpoolWithMask", [LINE, MASK[:0]], {"kernel_shape": [2]}, error="must not be empty"),
)

FILTERS = [random(6, 1, 2, 3), random(6), random(5, 3)]

test_word_embedding = table(
    contrib("WordConvEmbedding", [np.int32([[1, 2, 3, 4], [4, 0, 0, 0], [2, 2, 1, 0]]), *FILTERS]),
    contrib("WordConvEmbedding", [np.int32([[0, 99]]), *FILTERS], expected=[np.zeros((1, 6), np.float32)]),
    contrib("WordConvEmbedding", [np.int32([[1, 5, -1, 2]]), *FILTERS]),
    contrib("WordConvEmbedding", [np.int32([[1]]), *FILTERS], error="window of 2"),
    contrib(
        "WordConvEmbedding", [np.int32([[1, 2]]), *FILTERS], {"embedding_size": 7}, error="'W' must have"
    ),
)


def fpq4(kind, rows):
    """Judged by numpy, since ONNX Runtime's kernel needs AVX-512."""
    depth, columns = 70, 19
    codes, scales = random(columns, 3, 32, dtype=np.uint8, low=0, high=16), random(columns, 3, 1) / 8
    zeros = random(columns, 3, kind, dtype=np.uint8, low=0, high=16)
    blob = np.dstack([scales.astype("<f4").view(np.uint8), zeros, codes[..., :16] | codes[..., 16:] << 4])
    weights = ((codes.astype(np.float32) - (zeros if kind else 8)) * scales).reshape(columns, -1)[:, :depth]
    a = random(*rows, depth)
    inputs = [a, blob.ravel(), [depth, columns]]
    return contrib("MatMulFpQ4", inputs, {"blk_quant_type": kind}, expected=[a @ weights.T])


test_matmul_fpq4 = table(
    fpq4(0, []),
    fpq4(1, [1]),
    fpq4(1, [2, 13]),
    contrib("MatMulFpQ4", [random(32), np.zeros(20, np.uint8), [32, 1]], error="must have 21 elements"),
    contrib("MatMulFpQ4", [random(32), np.zeros(21, np.uint8), [32, -1]], error="B_shape"),
)


def attention_lstm(layer=0, lengths=(4, 2), filled=(3, 5), memory=True, **settings):
    shapes = [
        (4, 2, 3),
        (2, 24, 3 + (layer or 7)),
        (2, 24, 6),
        (2, 48),
        (2, 6, 9),
        (2, 7, 9),
        (2, 9),
        (2, 5, 7),
    ]
    x, w, r, b, *attention, values = (random(*shape, seed=i) for i, shape in enumerate(shapes))
    inputs = [x, w, r, b, np.int32(lengths), None, None, None, *attention, values if memory else None]
    inputs += [np.int32(filled), random(2, 13, layer) if layer else None]
    return contrib(
        "AttnLSTM", inputs, {"hidden_size": 6, "direction": "bidirectional"}, outputs=3, **settings
    )


test_attention_lstm = table(
    attention_lstm(),
    attention_lstm(layer=5),
    attention_lstm(lengths=(5, 2), error="sequence_lens is 5"),
    attention_lstm(filled=(0, 5), error="length is 0"),
    attention_lstm(memory=False, error="must be given"),
)


def test_attention_lstm_without_its_sequence():
    """ONNX Runtime crashes on such a node."""
    whole = attention_lstm(layer=5)
    states = whole.judge(*whole.build())[1:]
    replace(whole, outputs=["", "h", "c"], expected=states).check()
