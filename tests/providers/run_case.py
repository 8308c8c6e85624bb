"""python run_case.py ENGINE CASE PROVIDER: runs a case of the corpus, and prints what happened as JSON."""

import collections
import json
import sys
import warnings
from pathlib import Path

from bench import answers
from bench.corpus import CASES


def on_lissom(case, provider):
    import lissom

    expected = lissom.InferenceSession(case.model).run(None, case.feeds())
    floats = lissom.InferenceSession(case.float_model()).run(None, case.feeds()) if case.quantised else None
    with warnings.catch_warnings(record=True) as caught:
        session = lissom.InferenceSession(case.model, providers=provider.split(","))
        outputs = session.run(None, case.feeds())
    placement, maps = session.placement(), Path("/proc/self/maps").read_text()
    nodes = [node for part in placement.parts for node in part.nodes]
    return {
        "fault": answers.fault(outputs, expected, floats),
        "error": answers.relative_error(outputs[0], expected[0]),
        "providers": session.get_providers(),
        "parts": len(placement.parts),
        "placed": collections.Counter(node.op_type for node in nodes),
        "domains": sorted({node.domain for node in nodes if node.op_type == "Conv"}),
        "on_cpu": collections.Counter(node.op_type for node in placement.cpu_nodes),
        "transfers": len(placement.transfers),
        "warnings": [str(warning.message) for warning in caught],
        "has_onnxruntime": "libonnxruntime.so" in maps or "onnxruntime_pybind" in maps,
    }


def on_onnxruntime(case, provider):
    """Its copies are nodes, except for those of the inputs and outputs that it wants on the device."""
    import onnxruntime as ort
    import onnxruntime_ep_webgpu

    ort.register_execution_provider_library(provider, onnxruntime_ep_webgpu.get_library_path())
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.enable_profiling = True
    options.add_provider_for_devices([each for each in ort.get_ep_devices() if each.ep_name == provider], {})
    session = ort.InferenceSession(case.model, options)
    session.run(None, case.feeds())
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = [
        event["args"]["op_name"]
        for event in events
        if event["cat"] == "Node" and event["args"].get("provider") == provider
    ]
    ends = [*session.get_input_memory_infos(), *session.get_output_memory_infos()]
    return {
        "placed": collections.Counter(op for op in ran if not op.startswith("Memcpy")),
        "transfers": sum(op.startswith("Memcpy") for op in ran) + sum(end.name != "Cpu" for end in ends),
    }


if __name__ == "__main__":
    engine, name, wanted = sys.argv[1:]
    print(json.dumps({"lissom": on_lissom, "onnxruntime": on_onnxruntime}[engine](CASES[name], wanted)))
