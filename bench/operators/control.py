"""Control flow, sequences and optionals, each in the smallest graph that gives it work."""

from collections.abc import Iterator

from bench.operators.case import MATRIX, Case, f32, fed

ROWS = "s = SplitToSequence(x0)"
JOINED = "y0 = ConcatFromSequence<axis=0>(t)"
STEP = "int64 i, bool c"
LOOPS = {
    "a sum": f"""y0 = Loop(x1, "", x2) <body = b ({STEP}, float[64] a) => (d, e) {{
        d = Identity(c) r = Gather(x0, i) e = Add(a, r) }}>""",
    "carries its table": f"""y0, u = Loop(x1, "", x2, x0)
        <body = b ({STEP}, float[64] a, float[500, 64] t) => (d, e, v) {{
        d = Identity(c) r = Gather(t, i) e = Add(a, r) v = Identity(t) }}>""",
    "stacks its rows": f"""u, y0 = Loop(x1, "", x2) <body = b ({STEP}, float[64] a) => (d, e, r) {{
        d = Identity(c) e = Neg(a) r = Gather(x0, i) }}>""",
}


def cases() -> Iterator[Case]:
    table = f32(500, 64)
    yield from (Case("Loop", [table, 500, f32(64)], nodes=nodes, note=note) for note, nodes in LOOPS.items())
    appending = f"""s = SequenceEmpty() t = Loop(x1, "", s) <body = b ({STEP}, seq(float[64]) a) => (d, e) {{
        d = Identity(c) r = Gather(x0, i) e = SequenceInsert(a, r) }}> {JOINED}"""
    yield Case("SequenceEmpty", [table, 500], nodes=appending, note="filled by a loop")
    scan = """u, y0 = Scan(x1, x0) <num_scan_inputs = 1, body = b (float[64] a, float[64] r) => (e, o) {
        e = Add(a, r) o = Neg(e) }>"""
    yield Case("Scan", [table, f32(64)], nodes=scan)
    branches = "then_branch = a () => (p) { p = Neg(x0) }, else_branch = b () => (q) { q = Abs(x0) }"
    yield Case("If", [f32(*MATRIX), fed("bool", ())], nodes=f"y0 = If(x1) <{branches}>")
    on_sequences = {
        "SplitToSequence": "y0 = SplitToSequence(x0)",
        "ConcatFromSequence": f"{ROWS} y0 = ConcatFromSequence<axis=1, new_axis=1>(s)",
        "SequenceAt": f"{ROWS} y0 = SequenceAt(s, x1)",
        "SequenceLength": f"{ROWS} y0 = SequenceLength(s)",
        "SequenceErase": f"{ROWS} t = SequenceErase(s, x1) {JOINED}",
        "SequenceInsert": f"{ROWS} r = SequenceAt(s, x1) t = SequenceInsert(s, r, x1) {JOINED}",
        "SequenceMap": f"{ROWS} t = SequenceMap(s) <body = b (float[1, 64] r) => (float[1, 64] n) "
        f"{{ n = Neg(r) }}> {JOINED}",
    }
    yield from (Case(op, [table, fed("i64", (), 0, 500)], nodes=nodes) for op, nodes in on_sequences.items())
    yield Case("SequenceConstruct", [f32(*MATRIX)] * 3)
    yield Case("Optional", [f32(*MATRIX)])
    for op in "OptionalGetElement", "OptionalHasElement":
        yield Case(op, [f32(*MATRIX)], nodes=f"o = Optional(x0) y0 = {op}(o)")
