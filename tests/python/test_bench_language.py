"""The benchmark of language models, with an engine that only pretends to compute."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench import environments
from bench.language import drivers, llama, logits, measure, report
from bench.language.measure import Contender, Plan, Result
from bench.language.models import bytes_per_token

# Its logits depend on the whole text. A token takes 1 ms in a prompt, and the context's length in ms alone.
PRETENDER = """
import random, struct, sys
fault, text = sys.argv[1], []
print(0, flush=True)
for line in sys.stdin:
    request, _, argument = line.strip().partition(" ")
    milliseconds = 0
    if request == "begin":
        text, weights = [], b"w" * 20_000_000
        del weights
    elif request == "append":
        batch, *tokens = map(int, argument.split())
        milliseconds = len(tokens) * (len(text) if batch == 1 else 1)
        text += tokens
        if fault == "dies" and len(text) > 200:
            sys.exit("out of luck")
        assert len(text) <= int(sys.argv[3])
    else:
        random.seed(sum(text[-1024:] if fault == "forgets" else text))
        with open(argument, "wb") as file:
            file.write(struct.pack("9f", *(random.random() for _ in range(9))))
    print(milliseconds / 1000, flush=True)
"""


def test_engines_are_checked_and_timed_at_each_length(monkeypatch):
    rates = iter([1, 3, 5, 4])
    monkeypatch.setattr(measure, "memory_bandwidth", lambda threads: next(rates))
    program, plan, expected = [sys.executable, "-I", "-S", "-c", PRETENDER], Plan(prompts=2, turns=2), {}
    reference = drivers.Driver(program, Path("right"), 1, 9999)
    for length in sorted(plan.checked_lengths):
        reference.reach(length)
        expected[length] = reference.logits()
    reference.close()

    contenders = [Contender(program, Path(fault), expected) for fault in ("right", "forgets", "dies")]
    right, forgets, dies = measure.measure(contenders, 1, plan)
    assert (right.problem, right.distance, right.prompts) == ("", 0, [0.001, 0.001])
    assert right.steps == {128: pytest.approx([0.129, 0.135]), 2048: pytest.approx([2.049, 2.055])}
    assert right.bandwidth == 5
    assert 19e6 < right.peak_memory < 25e6
    assert forgets.problem == "wrong" and "after 2048 tokens" in forgets.detail and 2048 not in forgets.steps
    assert (dies.problem, dies.detail) == ("fails", "out of luck")


@pytest.mark.parametrize(
    "spoil", [lambda x: x[1:], lambda x: x * np.nan, lambda x: x * 1.2, np.flip, np.zeros_like]
)
def test_wrong_logits_are_found(spoil):
    wanted = np.random.default_rng(0).standard_normal(100)
    assert logits.distance(wanted * 1.03, wanted) < logits.TOLERANCE < logits.distance(spoil(wanted), wanted)


def test_a_token_reads_the_head_the_chosen_experts_and_the_cache(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float16[batch_size, 2, past_sequence_length, kv_cache_dim] past_key,
           float[batch_size, 7] past_state) => () {
            table = Reshape(head, shape)
            x = com.microsoft.GatherBlockQuantized(table, ids, scales)
            a = com.microsoft.GroupQueryAttention(x, x, x, past_key, past_key, n, n, cos, cos)
            e = com.microsoft.QMoE<k=2>(a, router, experts)
            logits = com.microsoft.MatMulNBits(e, head, scales)
        }""")
    weights = {"head": (1000, "u1"), "scales": (50, "f2"), "cos": (999, "f4"), "experts": ((8, 300), "u1")}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.zeros(*kind), name) for name, kind in weights.items()
    )
    onnx.save(model, tmp_path / "model.onnx")
    decoder = {"filename": "model.onnx", "head_size": 16}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"decoder": decoder}}))
    assert bytes_per_token(tmp_path, 10) == 1000 + 50 * 2 + 2 * 300 + 2 * 10 * 16 * 2 + 7 * 4


def test_tables():
    def timed(seconds):
        steps = {128: [9 * seconds, seconds, 5 * seconds]}
        return Result(
            prompts=[seconds / 10], steps=steps, bandwidth=40e9 * seconds, peak_memory=int(seconds * 1e10)
        )

    engines = ["lissom", "ort", "llama"]
    results = {
        ("a", 2): {"lissom": timed(0.02), "ort": timed(0.05)},
        ("b", 2): {"lissom": Result("wrong"), "ort": timed(1), "llama": Result("fails")},
    }
    assert report.prefill(results, engines)[1:] == [
        ["a*", "2", "500", "2.50×", ""],
        ["b*", "2", "wrong", "", "fails"],
    ]
    assert report.memory(results, engines)[1] == ["a*", "2", "200", "2.50×", ""]
    assert report.decoding(results, engines, {"a": {128: 600e6}, "b": {128: 1e6}})[1:] == [
        ["a*", "2", "128", "50.0", "2.50×", "", "600", "40.0", "75%"],
        ["b*", "2", "128", "wrong", "", "fails", "1.00", "", ""],
    ]


def test_without_apt_llama_is_left_out(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(environments, "CACHE", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert llama.find.__wrapped__() is None
    assert "llama.cpp's columns stay empty" in capsys.readouterr().err
