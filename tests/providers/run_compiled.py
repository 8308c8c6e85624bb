"""python run_compiled.py save|load CASE PROVIDER embedded|external: a compiled model's two processes."""

import collections
import json
import sys
from pathlib import Path

import onnx

import lissom
from bench import answers
from bench.corpus import CASES


def save(case, options, path, embeds):
    path.parent.mkdir()
    flags = lissom.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
    lissom.ModelCompiler(options, case.model, embeds, flags=flags).compile_to_file(path)
    nodes = collections.Counter(node.op_type for node in onnx.load(path).graph.node)
    return {"nodes": nodes, "files": len(list(path.parent.iterdir()))}


def load(case, options, path, _embeds):
    options.add_session_config_entry("session.disable_model_compile", "1")
    session = lissom.InferenceSession(path, options)
    expected = lissom.InferenceSession(case.model).run(None, case.feeds())
    placed = collections.Counter(node.op_type for part in session.placement().parts for node in part.nodes)
    return {"fault": answers.fault(session.run(None, case.feeds()), expected, None), "placed": placed}


if __name__ == "__main__":
    step, name, provider, mode = sys.argv[1:]
    settings = lissom.SessionOptions()
    settings.add_provider(provider, {})
    saved = Path(f"{name}-{provider}-{mode}", "compiled.onnx")
    print(json.dumps({"save": save, "load": load}[step](CASES[name], settings, saved, mode == "embedded")))
