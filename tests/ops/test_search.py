"""Errors, and what the differential test cannot compare because ONNX Runtime leaves it unwritten."""

import threading
from dataclasses import replace

import numpy as np
import pytest

import lissom
from support import Case, assert_same, load, random, table
from support.decoders import constant_translator, summing_decoder

MS = "com.microsoft"
END, PAD = 3, 2
# The sums 0, 1 and 2 lead to 1, 1 and the end.
COUNTING = [[0, 9, 0, 0], [0, 9, 0, 0], [0, 0, 0, 9]]


def search(op, prompts, longest, *more, model=None, outputs=1, expected=None, error=None, **attributes):
    inputs = [np.int32(prompts), np.int32([longest]), *more]
    attributes = (
        (model or summing_decoder(COUNTING)) | {"eos_token_id": END, "pad_token_id": PAD} | attributes
    )
    return Case(op, inputs, attributes, domain=MS, outputs=outputs, expected=expected, error=error)


def greedy(*arguments, **options):
    return search("GreedySearch", *arguments, **options)


def beams(prompts, longest, count, returned, *more, **options):
    return search(
        "BeamSearch", prompts, longest, None, np.int32([count]), np.int32([returned]), *more, **options
    )


def log_softmax(logits):
    return np.float32(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))


LIKELY = log_softmax(np.array(COUNTING, float))
TRANSLATOR = constant_translator([0, 9, 0, 0], [9, 0, 0, 0])

test_answers = table(
    [
        greedy(
            [[0], [1]],
            6,
            model=summing_decoder(COUNTING, shares),
            expected=[np.int32([[0, 1, 1, 2, 2, 2], [1, 1, 2, 2, 2, 2]])],
        )
        for shares in (False, True)
    ],
    greedy([[0]], 4, model=TRANSLATOR, expected=[np.int32([[0, 1, 0, 0]])]),
    greedy(np.zeros((0, 1)), 3, expected=[np.zeros((0, 3), np.int32)]),
    search(
        "Sampling",
        [[0]],
        2,
        top_p=0.5,
        filter_value=-99.0,
        outputs=2,
        expected=[np.int32([[0, 1]]), [[-99.0, 9, -99, -99]]],
    ),
    beams(
        [[1]],
        5,
        1,
        1,
        early_stopping=1,
        outputs=3,
        expected=[
            np.int32([[[1, 1, 2, 2, 2]]]),
            np.float32([[LIKELY[1, 1]]]),
            np.float32([LIKELY[1], LIKELY[1, 1] + LIKELY[2], [0] * 4, [0] * 4]).reshape(4, 1, 1, 4),
        ],
    ),
    Case(
        "NGramRepeatBlock",
        [[[0, 1, 2, 0]], [[1.0, 2, 3]]],
        {"ngram_size": 2},
        domain=MS,
        expected=[[[1.0, -np.inf, 3]]],
    ),
)

test_errors = table(
    greedy([[0, 1]], 2, error="the prompt has 2 tokens, but max_length is 2"),
    greedy([[]], 2, error="the prompt has 0 tokens"),
    greedy([0], 2, error="int32 tokens of rank 2"),
    greedy([[0]], 3, np.int32([1, 2]), error="'min_length' must have one element"),
    greedy([[0]], 3, None, [0.0], error="repetition_penalty must be positive"),
    greedy([[0]], 3, None, None, np.int32([1] * 5), error=r"'vocab_mask' must have the shape \[4\]"),
    greedy([[0]], 3, None, None, None, np.int32([[1] * 4] * 2), error="'prefix_vocab_mask' must have"),
    greedy([[0]], 3, None, None, None, None, np.int32([[1, 1]]), error="'attention_mask' must have"),
    greedy([[0]], 3, vocab_size=5, error="4 logits are too few"),
    greedy([[0]], 3, model_type=1, error="needs an encoder"),
    greedy([[0]], 3, model_type=2, error="model_type must be from 0 to 1"),
    greedy([[0]], 3, init_decoder=summing_decoder(COUNTING, True)["decoder"], error="init_decoder must have"),
    greedy([[0]], 3, model=TRANSLATOR, model_type=0, error="must declare 'past_key_self_0'"),
    greedy([[0]], 3, model=TRANSLATOR, decoder=TRANSLATOR["encoder"], error="a present for each past"),
    greedy(
        [[0]], 3, model=TRANSLATOR, encoder=TRANSLATOR["decoder"], error="must have 3 inputs and 6 outputs"
    ),
    greedy(
        [[0]], 3, model=TRANSLATOR, decoder_start_token_id=-1, error="decoder_start_token_id must be given"
    ),
    greedy([[0], [0]], 3, model=TRANSLATOR, error="is no state of 2 sequences"),
    beams([[0]], 3, 0, 1, error="num_beams must be from 1 to 128"),
    beams([[0]], 3, 2, 3, error="num_return_sequences must be"),
    beams([[0]], 3, 2, 1, model=summing_decoder([[0]]), error="two tokens"),
    beams([[0]], 3, 2, 1, model=TRANSLATOR, error=r"the logits must be \[2, length, vocabulary\]"),
    search("Sampling", [[0]], 3, min_tokens_to_keep=4, error="min_tokens_to_keep is 4"),
    replace(beams([[0]], 3, 1, 1, decoder_output_cross_qk=1, error="cross_qk"), op="WhisperBeamSearch"),
    Case("NGramRepeatBlock", [[[-1]], [[1.0]]], {"ngram_size": 1}, domain=MS, error="token -1 is outside"),
    Case("NGramRepeatBlock", [[[0]], [[1.0]]], {"ngram_size": 0}, domain=MS, error="must be positive"),
    Case("NGramRepeatBlock", [[[0], [0]], [[1.0]]], {"ngram_size": 1}, domain=MS, error="a row for each"),
)


@pytest.mark.parametrize("shares_buffers", [False, True])
def test_caches_that_threads_reorder(shares_buffers):
    def case(shares):
        model = summing_decoder(random(61, 50), shares)
        return beams([np.arange(600) % 7], 606, 128, 128, model=model, outputs=2).build()

    (plain, feeds), (tested, _) = case(False), case(shares_buffers)
    expected = load(plain, threads=1).run(None, feeds)
    assert len(np.unique(expected[0][0], axis=0)) == 128
    for actual, right in zip(load(tested, threads=3).run(None, feeds), expected, strict=True):
        assert_same(actual, right, rtol=0, atol=0)


def test_a_search_is_terminated():
    model, feeds = greedy([[0]], 10**6, model=summing_decoder([[9, 0, 0, 0]])).build()
    session, options = load(model), lissom.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(lissom.Error, match="cancelled"):
        session.run(None, feeds, options)
