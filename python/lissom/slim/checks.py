"""Running a model on a slim build and on the full one. Each check has a process of its own."""

import io
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

import lissom
from lissom.slim.c_library import Library, LibraryError
from lissom.workbench import InputError, agreement, feeds


@dataclass(frozen=True)
class Check:
    model: Path
    outcome: Literal["same", "ran", "loaded", "not run", "failed"]
    detail: str


@dataclass(frozen=True)
class Trial:
    """The inputs to try models with. What they leave out is made up."""

    files: Sequence[Path] = ()
    """.npz files. Each serves the models that have inputs of all its names."""
    dims: Mapping[str, int] = field(default_factory=dict)

    def arrays(self) -> list[dict[str, np.ndarray]]:
        try:
            return [dict(np.lib.npyio.NpzFile(io.BytesIO(file.read_bytes()))) for file in self.files]
        except Exception as error:  # numpy passes on whatever its zip and array readers raise
            raise InputError(f"the inputs must be .npz files: {error}") from None


def check(package: Path, model: Path, trial: Trial, narrowed: bool) -> Check:
    """`narrowed` says that the package may lack the instruction set that the full build would use."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    if narrowed:
        variables |= _instruction_set_of(package, model)
    done = subprocess.run(
        [sys.executable, "-P", "-c", "from lissom.slim.checks import serve; serve()"],
        input=pickle.dumps((package, model, trial)),
        capture_output=True,
        env=variables,
    )
    if done.returncode != 0:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Check(model, "failed", f"the check ended with status {done.returncode}: {last}")
    result: Check = pickle.loads(done.stdout)
    return result


def serve() -> None:
    pickle.dump(_compare(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def shared_library(package: Path) -> Path:
    names = ("lib/libonnxruntime.so", "lib/libonnxruntime.dylib", "lib/onnxruntime.dll")
    return next(package / name for name in names if (package / name).exists()).resolve()


def _instruction_set_of(package: Path, model: Path) -> dict[str, str]:
    runner = next(package.glob("bin/lissom-run*"))
    said = subprocess.run([runner, model.absolute(), "--runs", "0"], capture_output=True).stdout
    found = re.match(rb"loaded in .* \((\w+),", said)
    return {"LISSOM_ISA": found[1].decode()} if found else {}


def _compare(package: Path, model: Path, trial: Trial) -> Check:
    try:
        full = lissom.InferenceSession(model)
    except lissom.Error as error:
        return Check(model, "not run", f"the full build does not load it alone: {error.reason}")
    library = Library(shared_library(package), package / "include" / "lissom" / "ort_api.def")
    names = [output.name for output in full.get_outputs()]
    try:
        slim = library.load(model)
        try:
            inputs, origin = _inputs(full, trial)
            expected = full.run(None, inputs)
        except (lissom.Error, InputError) as error:
            reason = error.reason if isinstance(error, lissom.Error) else error
            return Check(model, "loaded", f"it needs suitable inputs, from --inputs or --dim: {reason}")
        worst = agreement.worst(agreement.measure_all(names, library.run(slim, inputs, names), expected))
    except LibraryError as error:
        return Check(model, "failed", str(error))
    if not worst or worst.within(0):
        return Check(model, "same", f"identical outputs, on {origin} inputs")
    if worst.within():
        return Check(model, "same", f"relative difference {worst.relative_error:.1e}, on {origin} inputs")
    again = agreement.measure_all(names, lissom.InferenceSession(model).run(None, inputs), expected)
    if not all(output.within() for output in again):
        return Check(model, "ran", "its outputs are random, and cannot be compared")
    difference = worst.mismatch or f"relative difference {worst.relative_error:.1e}"
    return Check(model, "failed", f"the output {worst.name} differs from the full build's: {difference}")


def _inputs(session: lissom.InferenceSession, trial: Trial) -> tuple[dict[str, Any], str]:
    declared = [*session.get_inputs(), *session.get_overridable_initializers()]
    names = {value.name for value in declared}
    given = next((arrays for arrays in trial.arrays() if arrays.keys() <= names), {})
    dims = {
        name: size for name, size in trial.dims.items() if any(name in v.shape for v in session.get_inputs())
    }
    made_up = feeds.make_up(session, given, dims, {})
    return given | made_up, "made-up" if made_up else "the given"
