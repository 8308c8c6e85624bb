"""Runs the generated cases on Lissom alone, and reports those that crash it.

It serves the sanitizers, whose allocator hides which of ORT's answers are unwritten memory.
"""

import argparse
import sys

from differential import catalog
from differential.generators import generate
from differential.isolation import Crash
from differential.trial import ask_lissom, job_of


def main():
    parser = argparse.ArgumentParser(prog="python -m differential.crashes", description=__doc__)
    parser.add_argument("--cases", type=int, default=60, help="for each operator")
    parser.add_argument("--seed", type=int, default=0, help="the first case's")
    arguments = parser.parse_args()
    count = crashes = 0
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        cases = [generate(op, seed) for op in catalog.operators()]
        count += len(cases)
        for case, result in zip(cases, ask_lissom(list(map(job_of, cases))), strict=True):
            if isinstance(result, Crash):
                crashes += 1
                print(f"Lissom crashed: {result.cause}\n{case}", flush=True)
    print(f"{crashes} of {count} cases crashed Lissom")
    sys.exit(bool(crashes))


if __name__ == "__main__":
    main()
