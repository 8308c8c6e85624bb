"""The Go and Rust bindings' own tests: what passes on ONNX Runtime passes on Lissom's library."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import onnxruntime
import pytest

from clients.harness import call, installed, tool
from clients.ort_headers import go_module
from clients.rust_models import write_models
from lissom.dropin.files import c_library

pytestmark = pytest.mark.client

RUST_CRATE = "2.0.0-rc.15"


def passes_on_both(command, folder, variable, passed, report):
    """The names of the tests that pass on Lissom and on ONNX Runtime, and what the former printed."""

    def run(library):
        environment = os.environ | {variable: str(library), "LISSOM_REPORT": str(report)}
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800
        )
        return set(re.findall(passed, done.stdout, re.MULTILINE)), done.stdout + done.stderr

    theirs, _ = run(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")))
    assert not report.exists()
    ours, output = run(c_library())
    assert report.exists(), output
    return ours, theirs, output


def test_go(tmp_path):
    command = tool("go"), "test", "-count=1", "-v", "."
    ours, theirs, output = passes_on_both(
        command, go_module(), "ONNXRUNTIME_SHARED_LIBRARY_PATH", r"^--- PASS: (\w+)", tmp_path / "report"
    )
    assert "--- FAIL" not in output
    assert theirs <= ours and len(ours) >= 53


def test_rust(tmp_path):
    def install(folder):
        manifest = tmp_path / "Cargo.toml"
        manifest.write_text(f"""
            package = {{ name = "fetch", edition = "2021" }}
            lib.path = "lib.rs"
            dependencies.ort = {{ version = "={RUST_CRATE}", default-features = false }}""")
        listing, _ = call(tool("cargo"), "metadata", "--format-version=1", f"--manifest-path={manifest}")
        crate = next(package for package in json.loads(listing)["packages"] if package["name"] == "ort")
        shutil.copytree(Path(crate["manifest_path"]).parent, folder)

    features = "--no-default-features", "--features=std,ndarray,tracing,api-31,load-dynamic"
    command = tool("cargo"), "test", "--lib", "--config=profile.dev.debug=0", *features
    folder = installed("rust", [RUST_CRATE], install)
    shutil.rmtree(folder / "tests", ignore_errors=True)
    write_models(folder / "tests/data")
    ours, theirs, output = passes_on_both(
        command, folder, "ORT_DYLIB_PATH", r"^test (\S+) .*ok$", tmp_path / "report"
    )
    assert theirs <= ours and "test result: ok" in output, output
    assert {"editor::tests::test_mul_graph", "compiler::tests::test_compile_in_memory"} <= ours
