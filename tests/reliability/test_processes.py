"""What a session does to the process around it. Each test has a process of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from lissom.dropin.files import c_library
from ort.abi import compile_c
from support import model, random

HELPERS = """
def thread_count():
    return len(os.listdir("/proc/self/task"))

feeds = {"x": np.ones((256, 256), np.float32)}
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc, and fork")


@pytest.fixture
def run(script, tmp_path):
    endless = """(float[N,256] x) => (y) { y = Loop("", go, x) <body = b (int64 i, bool c, float[] a) =>
        (bool d, float[] e) { d = Identity(c)  e = Neg(a) }> }"""
    onnx.save(model(endless, go=np.array(True)), tmp_path / "endless.onnx")
    onnx.save(
        model("(float[N,256] x) => (y) { y = MatMul(x, w) }", 21, w=random(256, 256)),
        tmp_path / "product.onnx",
    )
    return lambda code, **rest: script(HELPERS + textwrap.dedent(code), **rest)


def test_sessions_share_one_pool_and_pin_nothing(run):
    run("""
        session(threads=1).run(None, feeds)
        assert thread_count() == 1
        for each in [session(threads=3) for _ in range(10)]:
            each.run(None, feeds)
        assert thread_count() == 3
        time.sleep(0.1)
        masks = [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]
        assert masks == [os.sched_getaffinity(0)] * 3
        os.sched_setaffinity(0, [min(masks[0])])
        assert lissom.default_thread_count() == 1
    """)


@pytest.mark.parametrize("loads", [False, True])
def test_workers_take_nothing_from_a_pinned_and_humble_caller(run, loads):
    """Whether it is the first to run another thread's session, or has one of its own first."""
    run(f"""
        def scheduling(task):
            return os.sched_getaffinity(task), os.getpriority(os.PRIO_PROCESS, task)

        def tasks():
            return set(map(int, os.listdir("/proc/self/task")))

        def first():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os.nice(5)
            sessions.append(session(threads=2) if {loads} else sessions[0])
            sessions[-1].run(None, feeds)

        sessions = [] if {loads} else [session(threads=2)]
        caller = threading.Thread(target=first)
        caller.start(), caller.join()
        earlier = tasks() if {loads} else {{os.getpid(), caller.native_id}}
        sessions.append(session(threads=2))
        sessions[-1].run(None, feeds)
        [worker] = tasks() - earlier
        # A worker narrows its mask for a moment, to move off its caller's CPU.
        assert any(time.sleep(0.01) or scheduling(worker) == scheduling(0) for _ in range(500))
        sessions.clear()
        while thread_count() > 1:
            time.sleep(0.01)
    """)


def test_the_variable_caps_what_a_library_asks_for(run):
    run("session(threads=8).run(None, feeds); assert thread_count() == 1", LISSOM_THREADS="1")


@pytest.mark.parametrize("text", ["0", "-2", "two", "2 ", "99999999999"])
def test_a_cap_that_is_no_count(text, monkeypatch):
    monkeypatch.setenv("LISSOM_THREADS", text)
    with pytest.raises(lissom.errors.InvalidArgument, match="LISSOM_THREADS must be a positive number"):
        lissom.default_thread_count()


def test_signals_reach_python_during_a_run(run):
    """A handler that returns lets the run go on. The third signal acts as Ctrl-C."""
    run("""
        heard = []
        def hear(*_):
            heard.append(session().run(None, feeds))
            if len(heard) == 3:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        endless = session("endless")
        signal.signal(signal.SIGALRM, hear)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            endless.run(None, feeds)
        except KeyboardInterrupt:
            assert len(heard) == 3
    """)


def test_a_child_runs_and_frees_an_inherited_session(run):
    run("""
        inherited = session(threads=2)
        expected = inherited.run(None, feeds)[0]
        if os.fork() == 0:
            same = np.array_equal(inherited.run(None, feeds)[0], expected)
            del inherited
            sys.exit(not same)
        assert os.wait()[1] == 0 and np.array_equal(inherited.run(None, feeds)[0], expected)
    """, PYTHONWARNINGS="ignore::DeprecationWarning")  # fmt: skip


def test_forks_while_other_threads_load_and_run(run):
    run("""
        shared, small = session(threads=2), {"x": feeds["x"][:16]}
        expected = shared.run(None, small)[0]
        def work(act):
            while True:
                act()
        for act in (lambda: shared.run(None, small), session, shared.trim):
            threading.Thread(target=work, args=[act], daemon=True).start()
        for _ in range(100):
            if os.fork() == 0:
                signal.alarm(60)
                answers = [each.run(None, small)[0] for each in (shared, session())]
                os._exit(not np.array_equal(answers, [expected, expected]))
            assert os.wait()[1] == 0
    """, PYTHONWARNINGS="ignore::DeprecationWarning")  # fmt: skip


def test_exit_while_threads_run(run):
    run("""
        def work(each):
            while True:
                each.run(None, feeds)
        for name in ("product", "product", "endless"):
            threading.Thread(target=work, args=[session(name, 2)], daemon=True).start()
        time.sleep(0.1)
    """)


def test_exit_waits_for_asynchronous_runs_but_starts_no_more(run):
    said = run("""
        shared = session()
        def again(outputs, count, error):
            time.sleep(0.05)
            try:
                shared.run_async(None, feeds, again, count + 1)
            except RuntimeError as refusal:
                print(len(outputs), refusal)
        shared.run_async(None, feeds, again, 0)
    """)
    assert said == "1 no asynchronous run can start while the interpreter exits\n"


def test_a_child_has_its_own_queue_of_asynchronous_runs(run):
    said = run("""
        shared, started, gate = session(), threading.Event(), threading.Event()
        shared.run_async(None, feeds, lambda *_: (started.set(), gate.wait()), None)
        started.wait()
        if os.fork() == 0:
            signal.alarm(60)
            shared.run_async(None, feeds, lambda outputs, *_: print(len(outputs)), None)
            sys.exit()
        status = os.wait()[1]
        gate.set()
        assert status == 0
    """, PYTHONWARNINGS="ignore::DeprecationWarning")  # fmt: skip
    assert said == "1\n"


def test_without_proc_and_sys(run):
    hidden = (
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs none /proc && mount -t tmpfs none /sys && exec "$@"',
        "sh",
    )
    if subprocess.run([*hidden, "true"], capture_output=True).returncode:
        pytest.skip("this system gives no mount namespace")
    run("""
        assert os.listdir("/proc") == os.listdir("/sys") == []
        assert lissom.default_thread_count() == len(os.sched_getaffinity(0))
        assert np.array_equal(session().run(None, feeds), session(threads=1).run(None, feeds))
    """, launcher=hidden)  # fmt: skip


@pytest.mark.parametrize("order", ["lissom, onnxruntime", "onnxruntime, lissom"])
def test_beside_onnx_runtime(order, tmp_path, run):
    code = f"""if True:
        import os, sys, numpy as np
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
        import {order}
        sessions = [engine.InferenceSession("product.onnx") for engine in ({order})]
        ours, theirs = (each.run(None, {{"x": np.ones((256, 256), np.float32)}})[0] for each in sessions)
        assert np.allclose(ours, theirs, atol=1e-4)"""
    run(f"os.execv(sys.executable, [sys.executable, '-c', {code!r}])")


@pytest.mark.usefixtures("run")
def test_a_hundred_times_opened_and_closed(tmp_path):
    program = compile_c(Path(__file__).with_name("reopen.c"), tmp_path / "reopen", "-ldl")
    subprocess.run([program, c_library(), tmp_path / "product.onnx"], check=True, timeout=300)
