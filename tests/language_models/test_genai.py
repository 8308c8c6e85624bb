"""Generation through onnxruntime-genai, under `lissom exec` and on ONNX Runtime.

With random weights the best two tokens are often nearly tied, and two right engines would soon part ways. So
one run on ONNX Runtime guides the others: each carries its own caches, but continues with the guide's tokens.
At every step that is not a near tie, Lissom must have chosen the same token by itself.
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench import answers
from bench.corpus import environment
from clients.harness import call, under_exec
from language_models.cases import CASES, WINDOW, folder, parts
from language_models.precision import (
    QUANTISED,
    UNROUNDED_ENVIRONMENT,
    has_quantised_cache,
    rounds_activations,
    tolerance,
    unrounded,
)

pytestmark = pytest.mark.exported

_WINDOWED_CACHE = r"(gemma[234]|gptoss\w*)-(?!fullcache|q4f16)"
# For each scenario of generate.py, the cases for which genai cannot run it on ONNX Runtime.
IMPOSSIBLE = {
    "greedy": None,
    "batch": None,
    "padded": _WINDOWED_CACHE,
    "beams": rf"{_WINDOWED_CACHE}|qwen(2\.5vl|3vl|3\.5)",
    "rewound": r"lfm2|qwen3\.5|whisper|llama-(fp16|kv4)",
    "continued": "whisper|llama-fp16",
}
# The cases that run all scenarios. The others keep their state as one of these does.
VARIED = r"gemma[34]|gptoss|lfm2|llama-(int4|fp16|q4f16|pruned|kv)|phi4mini|qwen(2\.5vl|3)|whisper"
RUNS = [
    (case, scenario)
    for case in CASES
    for scenario, impossible in IMPOSSIBLE.items()
    if (scenario == "greedy" or re.match(VARIED, case)) and not (impossible and re.match(impossible, case))
]


def narrow_window(file):
    """A copy with a fault: its sliding window is one token short."""
    model = onnx.load(file, load_external_data=False)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "local_window_size" and attribute.i == WINDOW:
            attribute.i -= 1
    onnx.save(model, copy := file.with_name(f"faulty-{file.name}"))
    return copy


class Runs:
    """Runs jobs of generate.py, and keeps their results."""

    def __init__(self, scratch):
        self.scratch, self.jobs, self.report = scratch, {"onnxruntime": [], "lissom": []}, ""

    def add(self, engine, case, scenario, form, files):
        """The first job of a case and scenario is the guide."""
        options = {"intra_op_num_threads": 1}
        if engine == "onnxruntime":
            options["graph_optimization_level"] = "ORT_DISABLE_ALL"
        overlay = {
            "model": {
                part: {"filename": file.name, "session_options": options} for part, file in files.items()
            }
        }
        # The builder turns sharing off for a quantised cache, but a windowed one needs it.
        if case == "gemma3-kv8":
            overlay["search"] = {"past_present_share_buffer": True}
        result = self._file(engine, case, scenario, form)
        guide = self._file("onnxruntime", case, scenario, "exported")
        self.jobs[engine].append(
            {
                "folder": str(folder(case)),
                "overlay": overlay,
                "environment": UNROUNDED_ENVIRONMENT if form.endswith("unrounded") else {},
                "scenario": scenario,
                "guide": None if result == guide else str(guide),
                "result": str(result),
            }
        )

    def run(self):
        """One process for each engine."""
        jobs = self.scratch / "jobs.json"
        command = environment("corpus"), Path(__file__).with_name("generate.py"), jobs
        jobs.write_text(json.dumps(self.jobs["onnxruntime"]))
        call(*command)
        jobs.write_text(json.dumps(self.jobs["lissom"]))
        _, self.report = under_exec(*command)

    def result(self, engine, case, scenario, form):
        result = dict(np.load(self._file(engine, case, scenario, form)))
        assert "error" not in result, f"on {engine}: {result['error']}"
        assert engine != "lissom" or f"lissom: loaded {folder(case)}" in self.report
        return result

    def _file(self, *key):
        return self.scratch / f"{'-'.join(key)}.npz"


def forms(case, engine):
    """The files of each form of the case that the engine runs."""
    exported = parts(case)
    without_rounding = {part: unrounded(file) for part, file in exported.items()}
    # ONNX Runtime trusts the shapes of inner values, and fails on those that the builder gives this case.
    if case == "llama-fp16" and engine == "onnxruntime":
        exported = without_rounding
    found = {"exported": exported}
    if rounds_activations(case):
        found["unrounded"] = without_rounding
    return found


@pytest.fixture(scope="module")
def runs(selected, tmp_path_factory):
    runs = Runs(tmp_path_factory.mktemp("genai"))
    for case, scenario in sorted({(each["case"], each["scenario"]) for each in selected}):
        for engine in runs.jobs:
            for form, files in forms(case, engine).items():
                runs.add(engine, case, scenario, form, files)
    for each in (each for each in selected if "plant" in each):
        for form, files in forms(each["case"], "lissom").items():
            faulty = {part: each["plant"](file) for part, file in files.items()}
            runs.add("lissom", each["case"], each["scenario"], f"faulty-{form}", faulty)
    runs.run()
    return runs


def token_fault(ours, theirs, noise):
    """`noise` is the relative error that logits may have. Two whose gap is within it are a near tie."""
    second, best = np.moveaxis(np.sort(theirs["scores"])[..., -2:], -1, 0)
    decisive = best - second > noise * theirs["logits"].std(-1)
    assert decisive.mean() > 1 / 3, "too many near ties to tell"
    np.testing.assert_array_equal(ours["sequence"], theirs["sequence"], "the guide was not followed")
    wrong = decisive & (ours["scores"].argmax(-1) != theirs["scores"].argmax(-1))
    return f"other tokens at steps {wrong.nonzero()[0]}" if wrong.any() else None


def faults(runs, case, scenario, prefix=""):
    found = {}
    theirs = {form: runs.result("onnxruntime", case, scenario, form) for form in forms(case, "onnxruntime")}
    for form, expected in theirs.items():
        ours = runs.result("lissom", case, scenario, prefix + form)
        rounded = form == "exported" and rounds_activations(case)
        noise = QUANTISED if rounded or has_quantised_cache(case) else tolerance(case)
        found[f"{form} tokens"] = token_fault(ours, expected, noise)
        if not (error := answers.relative_error(ours["logits"], expected["logits"])) < noise:
            found[f"{form} logits"] = f"a relative error of {error:.2g}"
        elif rounded:
            outputs = ([each["logits"]] for each in (ours, expected, theirs["unrounded"]))
            found[f"{form} logits"] = answers.fault(*outputs)
    return {check: fault for check, fault in found.items() if fault}


@pytest.mark.parametrize(("case", "scenario"), RUNS)
def test_generation(runs, case, scenario):
    assert faults(runs, case, scenario) == {}


@pytest.mark.parametrize(("case", "scenario", "plant"), [("gemma3-int4", "greedy", narrow_window)])
def test_each_check_finds_a_planted_fault(runs, case, scenario, plant):
    found = faults(runs, case, scenario, prefix="faulty-")
    assert found.keys() == {"exported tokens", "exported logits", "unrounded tokens", "unrounded logits"}
