"""Running many models on another machine in one process, that of run_cases.cpp.

Both files are in that machine's byte order. A number takes eight bytes; a text or a list starts with its
length; a value starts with its kind, and a tensor goes on with its type, its shape and its elements.
"""

import io
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

NONE, TENSOR, SEQUENCE = range(3)


@dataclass
class Job:
    model: bytes | Path
    runs: list  # each a list of inputs, in the model's order
    threads: int = 1
    rewrite: bool = True
    save_as: Path | str = ""


class Failure(str):
    """The error that a job ended with."""


def run(machine, jobs, folder):
    """For each job, a list of outputs for each run, or a Failure. A crash fails only its own job."""
    results = []
    while len(results) < len(jobs):
        rest = jobs[len(results) :]
        cases = _Stream(machine.byte_order)
        cases.put_number(len(rest))
        for job in rest:
            cases.put_job(job)
        (folder / "cases").write_bytes(cases.getvalue())
        (folder / "results").write_bytes(b"")
        done = machine.run(
            machine.program("tests/cross/run_cases"), "cases", "results", check=False, folder=folder
        )
        answers = _Stream(machine.byte_order, (folder / "results").read_bytes())
        while answers.tell() < len(answers.getbuffer()):
            error, outputs = answers.text().decode(errors="replace"), answers.values()
            results.append(Failure(error) if error else outputs)
        if done.returncode != 0:
            assert sum(isinstance(result, Failure) for result in results) < 50, done.stderr
            assert len(results) < len(jobs), f"run_cases ended with {done.returncode} after its last job"
            results.append(Failure(f"run_cases ended with {done.returncode}: {done.stderr[-500:]}"))
    return results


class _Stream(io.BytesIO):
    def __init__(self, order, content=b""):
        super().__init__(content)
        self.order = order

    def put_job(self, job):
        by_path = isinstance(job.model, Path)
        self.put_text(str(job.model) if by_path else "")
        self.put_text("" if by_path else job.model)
        self.put_number(job.threads)
        self.put_number(job.rewrite)
        self.put_text(str(job.save_as))
        self.put_values(job.runs)

    def put_number(self, number):
        self.write(struct.pack(f"{self.order}q", number))

    def number(self):
        return struct.unpack(f"{self.order}q", self.read(8))[0]

    def put_text(self, text):
        content = text if isinstance(text, bytes) else text.encode()
        self.put_number(len(content))
        self.write(content)

    def text(self):
        return self.read(self.number())

    def put_values(self, values):
        self.put_number(len(values))
        for value in values:
            self.put_number(NONE if value is None else SEQUENCE if isinstance(value, list) else TENSOR)
            if value is not None:
                (self.put_values if isinstance(value, list) else self.put_tensor)(value)

    def values(self):
        readers = {NONE: lambda: None, TENSOR: self.tensor, SEQUENCE: self.values}
        return [readers[self.number()]() for _ in range(self.number())]

    def put_tensor(self, array):
        is_text = array.dtype.kind in "OU"
        kind = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
        for number in (kind, array.ndim, *array.shape):
            self.put_number(number)
        if is_text:
            for text in array.flat:
                self.put_text(text)
        else:
            self.write(self.reordered(array.tobytes(), array.dtype))

    def tensor(self):
        dtype = helper.tensor_dtype_to_np_dtype(self.number())
        shape = [self.number() for _ in range(self.number())]
        count = int(np.prod(shape))
        if dtype.kind == "O":
            return np.array([self.text().decode() for _ in range(count)], object).reshape(shape)
        return np.frombuffer(self.reordered(self.read(count * dtype.itemsize), dtype), dtype).reshape(shape)

    def reordered(self, content, dtype):
        size = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        return np.frombuffer(content, f"=u{size}").astype(f"{self.order}u{size}").tobytes()
