"""`lissom exec` and `lissom lib`."""

import ctypes
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest

import lissom
from support import model, random

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the dynamic linker is glibc's")

LISSOM = sys.executable, "-m", "lissom"
REAL_LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.*"))

# Prints the file in which the entry point lies, however the program came by it.
PROBE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#ifdef LINKED
extern "C" void* OrtGetApiBase();
#define ENTRY (void*)OrtGetApiBase
#else
#define ENTRY dlsym(dlopen(arguments[1], RTLD_NOW), "OrtGetApiBase")
#endif
int main(int, char** arguments) {
  Dl_info found;
  puts(dladdr(ENTRY, &found) ? found.dli_fname : "nothing");
}
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(Path(lissom.__file__).parent.parent))


def call(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def python_on_lissom(code, *flags):
    return call(*LISSOM, "exec", *flags, "--", sys.executable, "-c", code)


@pytest.fixture
def library():
    return Path(call(*LISSOM, "lib").stdout.strip())


def test_lib_has_the_version_that_python_reports(library):
    entry = ctypes.CDLL(library).OrtGetApiBase
    entry.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p) * 2)
    assert entry().contents[1]().decode() == lissom.get_version_string()


def test_python_children_get_lissom():
    child = """if True:
        import onnxruntime as ort, lissom
        assert ort.capi._pybind_state.SessionOptions is lissom.SessionOptions
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.datasets import get_example
        assert InvalidArgument is lissom.errors.InvalidArgument
        sessions = [ort.InferenceSession(get_example("mul_1.onnx")) for _ in range(2)]
        print(type(sessions[0]).__module__, ort.__version__)"""
    done = python_on_lissom(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])", "-v"
    )
    assert done.stdout == f"lissom.session {lissom.get_version_string()}\n"
    assert done.stderr.startswith("lissom: loaded /") and done.stderr.endswith("/mul_1.onnx (2 times)\n")


def test_onnxruntimes_own_tools_run_on_lissom():
    text = (
        '<ir_version: 10, opset_import: ["": 17]> test (float[2,8] x) => (float[2,4] y) { y = MatMul(x, w) }'
    )
    onnx.save(model(text, w=random(8, 4)), "float.onnx")
    code = """if True:
        import sys, numpy as np, onnxruntime.transformers.optimizer
        from onnxruntime import InferenceSession, quantization

        class Reader(quantization.CalibrationDataReader):
            batches = iter([feeds := {"x": np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)}])
            def get_next(self):
                return next(self.batches, None)

        quantization.quantize_static("float.onnx", "int8.onnx", Reader())
        exact, rounded = (InferenceSession(f"{n}.onnx").run(None, Reader.feeds)[0] for n in ("float", "int8"))
        assert 0 < abs(exact - rounded).max() < 0.05 * abs(exact).max()
        assert "onnxruntime_pybind11_state.cpython" not in open("/proc/self/maps").read()"""
    assert "augmented_model.onnx" in python_on_lissom(code, "--verbose").stderr


def test_linked_and_opened_libraries_are_replaced(library):
    Path("probe.cpp").write_text(PROBE)
    Path("libonnxruntime.so.1").symlink_to(REAL_LIBRARY)
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"  # which LD_LIBRARY_PATH could not override
    call("c++", "-w", "-fPIC", "probe.cpp", "-DLINKED", REAL_LIBRARY, rpath, "-ldl", "-o", "linked")
    call("c++", "-w", "probe.cpp", "-ldl", "-o", "opens")

    def found(*command):
        return Path(call(*LISSOM, "exec", *command).stdout.strip())

    assert Path(call("./linked").stdout.strip()).samefile(REAL_LIBRARY)
    assert found("./linked").samefile(library)
    for name in (REAL_LIBRARY, "libonnxruntime.so", "onnxruntime.so", "libonnxruntime-1a2b3c4d.so.1.20.0"):
        assert found("./opens", name).samefile(library)
    for name in ("libonnxruntime-genai.so", "libonnxruntime4j_jni.so", "libonnxruntime_providers_shared.so"):
        assert found("./opens", name) == Path("nothing")


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_arguments_and_status_pass_through(flags):
    done = call(*LISSOM, "exec", *flags, "sh", "-c", 'printf "<%s>" "$@"; exit 3', "-", "a b", "-v", status=3)
    assert done.stdout == "<a b><-v>"
    assert ("Lissom loaded no model" in done.stderr) == bool(flags)
    assert "cannot run 'absent-program'" in call(*LISSOM, "exec", *flags, "absent-program", status=127).stderr


def test_termination_reaches_the_command():
    code = "import signal, sys; signal.signal(15, lambda *_: sys.exit(7)); print(flush=True); signal.pause()"
    with subprocess.Popen(
        [*LISSOM, "exec", "-v", sys.executable, "-c", code], stdout=subprocess.PIPE
    ) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGTERM)
        assert running.wait(60) == 7


def test_exec_needs_no_writable_cache(tmp_path, monkeypatch):
    Path("cache").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert python_on_lissom("import onnxruntime; print(onnxruntime.get_build_info())").stdout.startswith(
        "Lissom"
    )


@pytest.mark.parametrize("verbose", [[], ["--verbose"]])
def test_python_gets_lissom_without_an_auditor_links_or_exec(verbose):
    """Linux plays Windows, which has none of the three. macOS and musl lack only the auditor."""
    launcher = """if True:
        import os, signal, sys, lissom.cli
        from lissom.dropin import environment, files
        files.auditor = lambda: None
        environment._CAN_LINK = sys.modules["lissom.cli.execute"]._CAN_EXEC = False
        del os.symlink, os.execvpe, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT, signal.SIGHUP
        lissom.cli.main()"""
    program = """if True:
        import os, lissom, onnxruntime as ort
        assert "LD_AUDIT" not in os.environ and "/cache/lissom/exec-" in os.path.realpath(lissom.__file__)
        assert type(ort.InferenceSession(ort.datasets.get_example("mul_1.onnx"))) is lissom.InferenceSession
        raise SystemExit(5)"""
    start = sys.executable, "-c", launcher, "exec", *verbose
    said = call(*start, sys.executable, "-c", program, status=5).stderr
    assert said.startswith("lissom: loaded /") if verbose else not said
    if not verbose:
        assert "only Python's `import onnxruntime`" in call(*start, "true").stderr
        assert len(list(Path("cache/lissom").iterdir())) == 1
