"""Calls in forked processes, since either engine may crash or hang on an odd model."""

import faulthandler
import os
import pickle
import resource
import signal
import tempfile
import traceback
import warnings
from typing import NamedTuple

CPU_SECONDS = 10
WALL_SECONDS = 300


class Crash(NamedTuple):
    cause: str


def isolated_map(function, items):
    """`function` of each item, or a `Crash`. One process serves all the items up to a crash."""
    results = []
    while len(results) < len(items):
        with tempfile.TemporaryFile() as channel, tempfile.TemporaryFile() as log:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                _serve(function, items[len(results) :], channel, log)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            channel.seek(0)
            try:
                while True:
                    results.append(pickle.load(channel))
            except (EOFError, pickle.UnpicklingError):
                pass
            if len(results) < len(items):
                log.seek(0)
                results.append(Crash(f"{_ending(status)}\n{log.read(4000).decode(errors='replace')}".strip()))
    return results


def _ending(status):
    if status in (-signal.SIGPROF, -signal.SIGALRM):
        return "it hung"
    return signal.Signals(-status).name if status < 0 else f"exit status {status}"


def _serve(function, items, channel, log):
    try:
        os.dup2(log.fileno(), 2)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for alarm in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(alarm, signal.SIG_DFL)
        for item in items:
            log.seek(0)
            log.truncate()
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            signal.alarm(WALL_SECONDS)
            channel.write(pickle.dumps(function(item)))
            channel.flush()
        os._exit(0)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)
