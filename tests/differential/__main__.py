"""Hunts for differences from ONNX Runtime, for a number of cases or of minutes."""

import argparse
import itertools
import re
import sys
import time
from collections import Counter, defaultdict

from differential import catalog
from differential.generators import generate, generators
from differential.trial import Outcome, try_cases

BATCH = 1000


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    parser.add_argument("--operators", default=".*", help="a regular expression for whole names")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--cases", type=int, help="for each operator, in place of --minutes")
    parser.add_argument("--seed", type=int, default=0, help="the first case's")
    parser.add_argument("--show", type=int, default=2, help="findings printed in full for each operator")
    parser.add_argument("--refusals", action="store_true", help="also print what ORT refuses most often")
    return parser.parse_args()


def hunt(operators, arguments):
    seeds = itertools.islice(itertools.count(arguments.seed), arguments.cases)
    cases = (generate(op, seed) for seed in seeds for op in operators)
    deadline = time.monotonic() + 60 * arguments.minutes
    while (arguments.cases or time.monotonic() < deadline) and (
        batch := list(itertools.islice(cases, BATCH))
    ):
        yield from try_cases(batch)


def gist(text):
    """Without the numbers, so that like messages fall together."""
    return re.sub(r"\[[^][]*\]|-?\d[\d.e+-]*", "#", text.partition("\n")[0])[-220:]


def main():
    arguments = parse_arguments()
    operators = [
        op
        for op in catalog.operators()
        if op in generators() and any(re.fullmatch(arguments.operators, n) for n in (op, op.split("::")[-1]))
    ]
    if not operators:
        sys.exit(f"no operator matches '{arguments.operators}'")
    counts, refusals, findings = defaultdict(Counter), defaultdict(Counter), defaultdict(list)
    for verdict in hunt(operators, arguments):
        op = verdict.case.op
        counts[op][verdict.outcome] += 1
        if verdict.outcome is Outcome.FAILED:
            findings[op].append(verdict)
            print(f"{op} fails at seed {verdict.case.seed}", flush=True)
        elif verdict.outcome is Outcome.REFUSED and arguments.refusals:
            refusals[op][gist(verdict.detail)] += 1

    for op, messages in sorted(refusals.items()):
        print(f"== {op}: ORT refused {messages.total()} of {counts[op].total()}")
        print(*(f"{count:5} {text}" for text, count in messages.most_common(3)), sep="\n")
    for op, verdicts in sorted(findings.items()):
        print(f"== {op}: {len(verdicts)} of {counts[op].total()} failed")
        kinds = defaultdict(list)
        for verdict in sorted(verdicts, key=lambda verdict: len(str(verdict.case))):
            kinds[gist(verdict.detail)].append(verdict)
        for rank, (smallest, *others) in enumerate(sorted(kinds.values(), key=len, reverse=True)):
            brief = ", ".join([smallest.detail, f"seed {smallest.case.seed}", *smallest.case.mutations])
            print(f"-- {len(others) + 1} like this: {smallest if rank < arguments.show else brief}")
    total = sum(counts.values(), Counter())
    compared = total.total() - total[Outcome.REFUSED] - total[Outcome.UNSOUND]
    print(f"{total.total()} cases of {len(operators)} operators, {compared} compared")
    print(*(f"{total[outcome]:9} {outcome.value}" for outcome in Outcome), sep="\n")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
