"""Whole programs, unmodified, on ONNX Runtime and under `lissom exec`.

Each program in programs/ does its work once for every line that it reads, and answers with the seconds.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.cache import CACHE
from bench.corpus import CASES
from bench.environments import GENAI, ONNXRUNTIME, from_pypi

_PROGRAMS = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class Application:
    title: str
    environment: str
    packages: tuple[str, ...]
    program: str
    case: str | None  # whose folder the program is given
    figure: Callable[[float], float]  # from the seconds that it reports


APPLICATIONS = [
    Application(
        "sherpa-onnx, int8 zipformer*: real-time factor",
        "sherpa-onnx",
        ("sherpa-onnx==2.0.4", "numpy"),
        "recognise.py",
        "zipformer",
        lambda seconds: seconds,
    ),
    Application(
        "RapidOCR: ms for a page of 12 lines",
        "rapidocr",
        ("rapidocr==3.10.0", ONNXRUNTIME),
        "read_page.py",
        None,
        lambda seconds: seconds * 1e3,
    ),
    Application(
        "onnxruntime-genai, SmolLM2: tokens a second",
        "genai",
        (GENAI, ONNXRUNTIME),
        "generate.py",
        "smollm2-decode",
        lambda seconds: 1 / seconds,
    ),
]


def measure(application: Application, turns: int) -> tuple[float, float]:
    """The best seconds of Lissom and of ONNX Runtime, which take turns on one thread."""
    command: list[str | Path] = [from_pypi(application.environment, *application.packages)]
    command.append(_PROGRAMS / application.program)
    if application.case:
        command.append(CASES[application.case].build().folder)
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": str(CACHE / "xdg")}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [*launcher, *command],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=variables,
                    bufsize=0,
                )
            )
            for launcher in ((sys.executable, "-m", "lissom", "exec", "--"), ())
        ]
        ours, theirs = zip(
            *([_turn(process) for process in processes] for _ in range(turns + 1)), strict=True
        )
    return min(ours[1:]), min(theirs[1:])  # the first turn overlaps with the other's start


def _turn(process: "subprocess.Popen[bytes]") -> float:
    assert process.stdin and process.stdout
    process.stdin.write(b"\n")
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"{process.args!r} ended with status {process.wait()}")
    return float(answer)
