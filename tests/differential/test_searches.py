"""What ONNX Runtime's CPU gets wrong in a search, against its answer for a node that means the same."""

import numpy as np
import pytest

from differential import catalog
from differential.comparison import difference
from differential.draw import Draw
from differential.engines import run_lissom
from differential.families.search import GPT2, LONGEST, MEL_BINS, T5, WHISPER, Model, Subgraph, normal
from differential.trial import ask_ort, job_of

OP = "com.microsoft::BeamSearch"


class Twin(Model):
    """Has the same weights whether or not it shares its buffers."""

    def case_of(self, beams):
        first = normal(self.d, [self.batch, MEL_BINS, 2]) if self.kind == WHISPER else self.prompt
        numbers = np.int32([[LONGEST], [LONGEST - 1], [beams], [beams]])
        case = self.case([first, *numbers, np.float32([1])], 2)
        case.inputs += [None] * (12 - len(case.inputs))  # or ORT takes the captured value for one of them
        return case


class Attending(Twin):
    """If it shares its buffers, the caches stay where they are, and its attention follows the beams."""

    def decoder(self, takes_states):
        g = Subgraph(self, "decoder")
        x = g.embedding(g.takes_integers("input_ids", "rows", 1))
        if self.kind == T5:
            g.takes_integers("encoder_attention_mask", "rows", "heard")
        pasts = [g.takes(name, self.cache("past")) for name in self.cache_names("past", "self")]
        for name in self.cache_names("past", "cross"):
            x = g.mixed(x, g.takes(name, self.cache("heard")))
        op, between, after = "MultiHeadAttention", [""] * 3, []
        options = {"domain": "com.microsoft", "num_heads": self.heads}
        if self.shares_buffers:
            op, between, options["past_present_share_buffer"] = f"DecoderMasked{op}", [""] * 2, 1
            after = [g.takes_integers("past_sequence_length", 1), g.takes_integers("beam_width", 1)]
            after.append(g.takes_integers("cache_indirection", "batch", "beams", "longest"))
        presents = []
        for layer in range(self.layers):
            token = g.node("Reshape", x, g.list(0, 1, -1))
            attended = g.node(op, *[token] * 3, *between, *pasts[2 * layer :][:2], *after, **options)
            presents += [f"{attended}key", f"{attended}value"]
            g.graph.node[-1].output.extend(presents[-2:])
            x = g.node("Add", x, g.node("Reshape", attended, g.list(0, self.heads, 1, self.size)))
        g.returns_logits(x)
        for name, present in zip(self.cache_names("present", "self"), presents, strict=True):
            g.returns(name, present, self.cache("present"))
        return g.graph


@pytest.mark.parametrize(
    ("model", "kind"), [(Twin, GPT2), (Twin, T5), (Twin, WHISPER), (Attending, T5), (Attending, WHISPER)]
)
def test_shared_buffers_give_what_growing_caches_do(model, kind):
    def case(seed, shares_buffers):
        d = Draw(OP, catalog.variants(OP)[0], {"T": "tensor(float)"}, seed)
        return model(d, kind, shares_buffers).case_of(beams=1 + seed % 4)

    seeds = range(8)
    for seed, expected in zip(seeds, ask_ort([job_of(case(seed, False)) for seed in seeds]), strict=True):
        assert isinstance(expected, list), expected
        shared = case(seed, True)
        assert not difference(shared, run_lissom(*job_of(shared), True), expected), f"seed {seed}"


def test_the_chance_of_no_speech():
    """ONNX Runtime's CPU leaves it unwritten, but its first scores hold the logarithm."""
    op = "com.microsoft::WhisperBeamSearch"
    case = Twin(Draw(op, catalog.variants(op)[0], {"T": "tensor(float)"}, 0), WHISPER, False).case_of(beams=2)
    case.inputs += [None] * 3
    case.inputs[2] = np.int32([0])
    case.attributes |= {"no_speech_token_id": 1, "no_repeat_ngram_size": 0}
    case.outputs = [True, False, True, False, True]
    [(_, scores, _)] = ask_ort([job_of(case)])
    np.testing.assert_allclose(run_lissom(*job_of(case), True)[2], np.exp(scores[0, :, 0, 1]), rtol=1e-4)
