"""Residual streams in several branches, and Engram's gate and hashes."""

import numpy as np

from support import random, table
from support.oracles import contrib

STREAMS, FEATURES = random(2, 5, 3, 20), random(2, 5, 20)
FLAT, BRANCHES = STREAMS.reshape(2, 5, 60), {"num_branches": 3}
GATES = [random(2, 5, 3), random(2, 5, 3, 1), random(2, 5, 3, 20, seed=1)]

test_branchwise_norm = table(
    (contrib("BranchwiseRMSNorm", [STREAMS, x]) for x in (None, random(20), random(60), random(3, 20))),
    contrib("BranchwiseRMSNorm", [FLAT.astype(np.float16), random(60)], BRANCHES),
    contrib("BranchwiseRMSNorm", [STREAMS, random(3)], error="'scale' must have the shape"),
    contrib("BranchwiseRMSNorm", [FLAT], {"num_branches": 7}, error="60 does not divide into 7"),
    contrib("BranchwiseRMSNorm", [random(4)], error="rank 2 or more"),
)

test_mixing = table(
    (contrib("HyperConnectionPreMix", [STREAMS, gate], {"reduction_scale": 0.5}) for gate in GATES),
    contrib("HyperConnectionPreMix", [FLAT, random(2, 5, 60)], BRANCHES),
    contrib("HyperConnectionPreMix", [STREAMS, random(3)], error="'pre_mix' must have the shape"),
    contrib("HyperConnectionPreMix", [random(2, 0, 4), random(2, 0)], error="no branches"),
    (contrib("HyperConnectionPostMix", [FLAT, FEATURES, gate], BRANCHES) for gate in GATES),
    contrib("HyperConnectionPostMix", [STREAMS, FEATURES, GATES[0], random(2, 5, 3, 3)]),
    contrib("HyperConnectionPostMix", [STREAMS, FEATURES[0], GATES[0]], error="'block_output' must have"),
    contrib("HyperConnectionPostMix", [STREAMS, FEATURES, GATES[0], random(3, 3)], error="'stream_mix' must"),
)

ENGRAM = [STREAMS, GATES[2], FEATURES, *(random(3, 20, seed=i) for i in range(3))]

test_engram_gate = table(
    contrib("EngramGate", ENGRAM, outputs=2),
    contrib("EngramGate", [STREAMS * 0, *ENGRAM[1:5]]),
    contrib("EngramGate", [STREAMS, *ENGRAM[1:4], ENGRAM[4] * 1e-9]),
    contrib("EngramGate", ENGRAM[:5], outputs=2, error="needs conv_norm_scale"),
    contrib("EngramGate", [*ENGRAM[:2], FEATURES[:1], *ENGRAM[3:]], error="'value' must have the shape"),
)

test_scaled_silu = table(
    contrib("ScaledSiLU", [FEATURES], {"alpha": 0.3}),
    contrib("ScaledSiLU", [FEATURES, -2.0], {"alpha": 0.3}),
    contrib("ScaledSiLU", [FEATURES, [1.0, 2.0]], error="'scale' must have the shape"),
)

# With these, the digits of a hash in base 16 are the ids of its n-gram.
DIGITS = [[1, 16, 256], [4096, 4096]]
TRIGRAMS = {"max_ngram_size": 3, "n_head_per_ngram": 1, "pad_id": 9}


def hashes(inputs, attributes=None, **settings):
    return contrib("NGramHashMapping", inputs, TRIGRAMS | (attributes or {}), **settings)


def packed_hashes(starts, *more, capacity=0, **settings):
    inputs, attributes = [[1, 2, 3], *DIGITS, np.int32(starts), *more], {"state_update_capacity": capacity}
    return contrib("VarlenNGramHashMapping", inputs, TRIGRAMS | attributes, **settings)


test_ngram_hashes = table(
    hashes([[[1, 2]], *DIGITS], outputs=2, expected=[[[[0x91, 0x991], [0x12, 0x912]]], [[1, 2]]]),
    hashes([[[1]], *DIGITS, [[5, 14]], None, 14], {"reset_on_eos": 1}, expected=[[[[0xE1, 0xEE1]]]]),
    hashes([np.int32(x) for x in ([[7, -3, 5]], [2**31 - 1, 2**30 + 1, -5], [97, 89])]),
    hashes([[[1]], DIGITS[0], [5, 0]], error="vocab_sizes must be positive"),
    hashes([[[1]], [1, 16], DIGITS[1]], error="3 multipliers"),
    hashes([[[1]], *DIGITS], {"max_ngram_size": 1}, error="at least 2"),
    hashes([[[1]], *DIGITS, [[5]]], error="'past_ids' must have the shape"),
    packed_hashes(
        [0, 2, 3], None, [10, 20], 14, np.int32([0, 1, 1]), None, np.int32([5, 1]), capacity=2, outputs=4
    ),
    (
        packed_hashes(starts, error="must rise from 0 to 3")
        for starts in ([1, 3], [0, 2], [0, 9, 3], [0, 0, 3])
    ),
    packed_hashes([0, 3], capacity=2, error="with capture_count"),
    packed_hashes([0, 3], outputs=3, error="need segment_ids"),
)
