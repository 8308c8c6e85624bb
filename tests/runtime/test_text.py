"""Strings are views of text that a run keeps. It must last as long as any value that shows it."""

import numpy as np
import pytest

from support import Seq, assert_same, load, model

LONG = "a text that is too long for a string's own bytes: "

LOOP = """last, all = Loop(three, yes, t)<body = b(int64 i, bool go, string[] state)
    => (bool go_on, string[] next, string[] seen) {
  go_on = Identity(go)  next = StringConcat(state, mark)  seen = StringConcat(t, mark) }>"""

# Each starts from t, which is x with LONG before it.
GRAPHS = {
    "a loop's state": (f"{LOOP}  y = Identity(last)", lambda t: t + "!!!"),
    "a loop's stack": (f"{LOOP}  y = Gather(all, zero)", lambda t: t + "!"),
    "a sequence": ("s = SequenceConstruct(t, k)  y = SequenceAt(s, zero)", lambda t: t),
    "a sequence as the output": ("y = SequenceConstruct(t, k)", lambda t: Seq([t, [LONG + "!"]])),
    "parts": ("y = SplitToSequence(t)", lambda t: Seq([t[:1], t[1:]])),
    "an optional": ("o = Optional(t)  y = OptionalGetElement(o)", lambda t: t),
    "a mapped sequence": (
        "s = SequenceConstruct(t)  y = SequenceMap(s)<body = b(a) => (r) { r = StringConcat(a, mark) }>",
        lambda t: Seq([t + "!"]),
    ),
    "a scan": (
        "y = Scan(t)<num_scan_inputs = 1, body = b(item) => (r) { r = StringConcat(item, mark) }>",
        lambda t: t + "!",
    ),
    "after a decision": (
        "u = Unique(t)  y = Concat<axis = 0>(u, k)",
        lambda t: np.array([*sorted(t), LONG + "!"], object),
    ),
    "a constant's part": ("y = Gather(k, zero)", lambda t: np.array(LONG + "!", object)),
    "made from a shape": (
        "n = Shape(x)  d = Cast<to = 8>(n)  named = StringConcat(k, d)  y = Concat<axis = 0>(named, t)",
        lambda t: np.array([LONG + "!2", *t], object),
    ),
}


@pytest.mark.parametrize(("nodes", "expected"), GRAPHS.values(), ids=GRAPHS)
def test_text_outlives_what_made_it(nodes, expected, rewrite):
    text = f"(string[N] x) => (y) {{ t = StringConcat(long, x)  k = StringConcat(long, mark)  {nodes} }}"
    session = load(model(text, long=[LONG], mark="!", three=3, zero=0, yes=True), rewrite)
    words = [np.array([f"b{run}", f"a{run}"], object) for run in range(3)]
    outputs = [session.run(None, {"x": x}) for x in words]
    del session
    assert_same(outputs, [[expected(LONG + x)] for x in words])
