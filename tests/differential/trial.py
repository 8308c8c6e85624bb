"""Both engines run a batch of cases, and each case gets a verdict."""

import enum
from typing import NamedTuple

from differential.case import Case
from differential.comparison import difference
from differential.engines import Refusal, prepare_process, run_lissom, run_ort
from differential.isolation import Crash, isolated_map
from differential.ort_bugs import BUGS

FILLS = (0x3C, 0xC1, 0xFF)
NUDGES = 8


class Outcome(enum.Enum):
    AGREED = "agreed"
    ILL_CONDITIONED = "differed by no more than the last place of the inputs explains"
    LISTED = "listed as bugs of ORT"
    REFUSED = "refused by ORT"
    UNSOUND = "crashed ORT or showed its unwritten memory"
    FAILED = "failed"


class Verdict(NamedTuple):
    case: Case
    outcome: Outcome
    detail: str = ""

    def __str__(self):
        return f"{self.detail}\n{self.case}"


def ask_ort(jobs, fill=FILLS[0], arena=False):
    def answer(job):
        prepare_process(fill)
        return run_ort(*job, arena)

    return isolated_map(answer, jobs)


def ask_lissom(jobs):
    """With rewrites off and on."""
    return isolated_map(lambda job: [run_lissom(*job, rewrite) for rewrite in (False, True)], jobs)


def job_of(case):
    return case.model().SerializeToString(), case.feeds()


def try_cases(cases):
    jobs = [job_of(case) for case in cases]
    results = ask_lissom(jobs)
    verdicts = [_judge(*entry) for entry in zip(cases, results, ask_ort(jobs), strict=True)]
    # An earlier case may have spoilt ORT's heap, and an answer may be whatever the heap held.
    doubts = [i for i, verdict in enumerate(verdicts) if verdict.outcome is Outcome.FAILED]
    doubts = [i for i in doubts if not isinstance(results[i], Crash)]
    # glibc does not fill small blocks that pass through its thread cache, but an arena is one large block.
    settings = [(fill, arena) for arena in (False, True) for fill in FILLS]
    again = [ask_ort([jobs[i] for i in doubts], *setting) for setting in settings]
    for i, first, *others in zip(doubts, *again, strict=True):
        steady = isinstance(first, list) and not any(difference(cases[i], other, first) for other in others)
        if steady:
            nearby = ask_ort([job_of(cases[i].nudged(seed)) for seed in range(NUDGES)])
            verdicts[i] = _judge(cases[i], results[i], first, nearby)
        else:
            verdicts[i] = Verdict(cases[i], Outcome.UNSOUND)
    return verdicts


def _judge(case, results, answer, nearby=()):
    if isinstance(results, Crash):
        return Verdict(case, Outcome.FAILED, f"Lissom crashed: {results.cause}")
    if isinstance(answer, Crash):
        return Verdict(case, Outcome.UNSOUND, answer.cause)
    if isinstance(answer, Refusal):
        return Verdict(case, Outcome.REFUSED, answer.message)
    for setting, result in zip(("off", "on"), results, strict=True):
        if text := difference(case, result, answer, nearby):
            if bug := next((bug for bug in BUGS if bug.covers(case)), None):
                return Verdict(case, Outcome.LISTED, bug.name)
            return Verdict(case, Outcome.FAILED, f"Lissom, with rewrites {setting}: {text}")
    is_excused = nearby and any(difference(case, result, answer) for result in results)
    return Verdict(case, Outcome.ILL_CONDITIONED if is_excused else Outcome.AGREED)
