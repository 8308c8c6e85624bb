"""The models, which bench/exports/language.py makes, and the bytes that a token needs of each."""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench.cache import CACHE
from bench.corpus import call, environment
from bench.environments import from_pypi, site_packages

FOLDER = CACHE / "language"

# The inputs of which an operator reads at most a row for each token.
_BARELY_READ = {
    "Gather": (0,),
    "GatherBlockQuantized": (0, 2, 3),
    "GroupQueryAttention": (7, 8),
    "MRotaryEmbedding": (2, 3),
    "Reshape": (0,),
    "RotaryEmbedding": (2, 3),
}


@dataclass(frozen=True)
class Model:
    name: str
    network: str  # models of one network have the same weights, and take turns with each other
    engines: tuple[str, ...]

    def path(self, engine: str = "lissom") -> Path:
        """What the engine loads."""
        return FOLDER / self.network / "model.gguf" if engine == "llama" else FOLDER / self.name

    def build(self) -> "Model":
        """Makes the network's models unless they exist."""
        if not all(self.path(engine).exists() for engine in self.engines):
            print(f"building {self.name}", file=sys.stderr)
            python = from_pypi("gguf", "gguf==0.19.0", borrowed=site_packages(environment("corpus")))
            call(python, "-m", "bench.exports.language", self.network, FOLDER)
        return self


MODELS = {
    model.name: model
    for model in (
        Model("dense", "dense", ("lissom", "ort", "llama")),
        Model("dense-f16", "dense", ("lissom", "llama")),
        Model("experts", "experts", ("lissom", "ort")),
        Model("experts-int8", "experts", ("lissom", "ort")),
        Model("hybrid", "hybrid", ("lissom", "ort")),
    )
}


def bytes_per_token(folder: Path, context: int) -> float:
    """What a step must read, as the model stores it: the weights that it uses, and the cache or the state."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    graph = onnx.load(folder / decoder["filename"], load_external_data=False).graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    shares: dict[str, float] = {}
    for node in graph.node:
        for position, name in enumerate(node.input):
            if name in weights and position not in _BARELY_READ.get(node.op_type, ()):
                shares[name] = _chosen_share(node, weights[name])
    total = sum(share * _weight_bytes(weights[name]) for name, share in shares.items())
    axes = {"batch_size": 1, "past_sequence_length": context, "kv_cache_dim": decoder["head_size"]}
    for value in graph.input:
        if value.name.startswith("past"):
            tensor = value.type.tensor_type
            shape = [axis.dim_value or axes[axis.dim_param] for axis in tensor.shape.dim]
            total += math.prod(shape) * _element_bytes(tensor.elem_type)
    return total


def _chosen_share(node: onnx.NodeProto, weight: onnx.TensorProto) -> float:
    if node.op_type not in ("MoE", "QMoE"):
        return 1
    chosen: int = onnx.helper.get_node_attr_value(node, "k")
    return chosen / int(weight.dims[0])


def _weight_bytes(weight: onnx.TensorProto) -> int:
    return int(math.prod(weight.dims)) * _element_bytes(weight.data_type)


def _element_bytes(element_type: int) -> int:
    return int(onnx.helper.tensor_dtype_to_np_dtype(element_type).itemsize)
