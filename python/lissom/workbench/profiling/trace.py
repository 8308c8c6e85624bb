"""A profiled run in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from typing import Any

from lissom.session import StepProfile
from lissom.workbench.profiling.data import Profile


def render_trace(profile: Profile, run: list[list[StepProfile]]) -> str:
    """`run` has the parts of each of the profile's steps, with the times that they had in one run."""
    events = [
        _event("M", "process_name", args={"name": f"Lissom: {profile.model}"}),
        _event("M", "thread_name", args={"name": "steps"}),
        _slice("run", "run", 0, _end(run[-1][-1]) if run else 0, {"inputs": profile.inputs}),
    ]
    for step, parts in zip(profile.steps, run, strict=True):
        start, end = parts[0].start, _end(parts[-1])
        speeds = {"GFLOP/s": step.flops, "GB/s": step.bytes}
        speeds = {unit: count / (end - start) / 1e9 if end > start else 0 for unit, count in speeds.items()}
        details = {
            "step": step.index,
            "nodes": step.nodes,
            "shapes": step.shapes,
            "provider": step.provider or "CPU",
        } | speeds
        events.append(_slice(step.operator, "step", start, end, details))
        if len(parts) > 1:
            events += [_slice(f"kernel {i}", "kernel", p.start, _end(p), {}) for i, p in enumerate(parts)]
        events += [_event("C", unit, start, args={"value": speed}) for unit, speed in speeds.items()]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})


def _end(part: StepProfile) -> float:
    return part.start + part.seconds


def _event(phase: str, name: str, seconds: float = 0, **fields: Any) -> dict[str, Any]:
    return {"ph": phase, "name": name, "pid": 1, "tid": 1, "ts": round(seconds * 1e9) / 1e3} | fields


def _slice(name: str, category: str, start: float, end: float, details: dict[str, Any]) -> dict[str, Any]:
    # From whole nanoseconds at both ends, so that rounding never makes neighbours overlap.
    duration = (round(end * 1e9) - round(start * 1e9)) / 1e3
    return _event("X", name, start, dur=duration, cat=category, args=details)
