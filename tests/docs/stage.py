"""A folder with the files that the manual's examples take for granted."""

import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import load_digits

from bench.cache import ROOT
from support import model
from support.commands import BUILD, PACKAGES

# What model.onnx is, where it is not the digits example.
MODELS = {
    "pair": "(float[N,2] input) => (float[N,2] output) { output = Relu(input) }",
    "image": "(float[N,8,8] x) => (float[N,8,8] y) { y = Relu(x) }",
    "sequence": """(int64[1,sequence_length] ids, int64[1,sequence_length] mask, int64 sr)
        => (int64[1,sequence_length] y) { masked = Mul(ids, mask)  y = Mul(masked, sr) }""",
}


def set_model(name):
    Path("model.onnx").unlink(missing_ok=True)
    if name:
        onnx.save(model(MODELS[name]), "model.onnx")
    else:
        shutil.copy(ROOT / "examples/digits/digits.onnx", "model.onnx")


def set_stage():
    """In the current folder. Returns the folder of the commands."""
    for name in ("examples", "include"):
        Path(name).symlink_to(ROOT / name)
    Path("python").symlink_to(PACKAGES)
    shutil.copy("examples/digits/digits.onnx", ".")
    Path("results").mkdir()
    Path("app.py").write_text("import onnxruntime\nonnxruntime.InferenceSession('model.onnx')\n")

    images = (load_digits().images[:100] / 16).astype(np.float32)
    np.save("images.npy", images)
    np.save("image.npy", images[:1])
    np.savez("feeds.npz", image=images[-1:])
    pq.write_table(pa.table({"id": range(100), "image": images.tolist()}), "rows.parquet")
    pq.write_table(pa.table({"id": range(100)}), "ids.parquet")

    ids = np.array([[101, 7592, 102]])
    np.save("ids.npy", ids)
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones_like(ids)), "m.pb")
    tokens = {"input_ids": ids.tolist(), "attention_mask": [[1] * 3], "token_type_ids": [[0] * 3]}
    pq.write_table(pa.table(tokens), "tokens.parquet")

    commands = Path("bin").absolute()
    commands.mkdir()
    python = shlex.quote(sys.executable)
    scripts = {
        "python": f"exec {python}",
        "lissom": f"PYTHONPATH={shlex.quote(str(PACKAGES))} XDG_CACHE_HOME=$PWD exec {python} -m lissom",
        "lissom-run": f"exec {shlex.quote(str(BUILD / 'lissom-run'))}",
    }
    for name, script in scripts.items():
        (commands / name).write_text(f'#!/bin/sh\n{script} "$@"\n')
        (commands / name).chmod(0o755)
    return commands
