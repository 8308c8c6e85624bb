"""The operators of ai.onnx.ml, and text."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from onnx import numpy_helper

from bench.operators.case import Case, Input, f32, fed

FEATURES = 32
WORDS = [f"word{i}" for i in range(1000)]


def _ml(op: str, inputs: list[Any], attributes: dict[str, Any], **more: Any) -> Case:
    return Case(f"ai.onnx.ml::{op}", inputs, attributes, **more)


def _floats(count: int) -> list[float]:
    return [float(x) for x in np.random.default_rng(count).uniform(-1, 1, count)]


def _sentences(count: int) -> Input:
    def make(rng: np.random.Generator) -> np.ndarray:
        return np.array([" ".join(row) for row in rng.choice(WORDS, (count, 10))], object)

    return Input(f"sentences[{count}]", make)


def _features() -> Iterator[Case]:
    for t in "f32", "f64", "i64":
        x = fed(t, (4096, FEATURES))
        yield _ml("Scaler", [x], {"offset": _floats(FEATURES), "scale": _floats(FEATURES)})
        yield from (_ml("Normalizer", [x], {"norm": norm}) for norm in ("MAX", "L1", "L2"))
        yield _ml("Binarizer", [x], {"threshold": 0.5})
        yield _ml("ArrayFeatureExtractor", [x, [1, 5, 7, 8, 20, 21, 22, 30]], {})
        yield _ml("FeatureVectorizer", [x, x], {"inputdimensions": [FEATURES] * 2})
    imputed = {"imputed_value_floats": _floats(FEATURES), "replaced_value_float": float("nan")}
    yield _ml("Imputer", [f32(4096, FEATURES)], imputed)
    numbers = list(range(len(WORDS)))
    columns: dict[str, tuple[str, list[Any]]] = {"strings": ("string", WORDS), "int64s": ("i64", numbers)}
    for (keys, (t, known)), (values, (_, mapped)) in product(columns.items(), repeat=2):
        table = {f"keys_{keys}": known, f"values_{values}": mapped}
        yield _ml("LabelEncoder", [fed(t, (8192,), 0, 1100)], table, note=f"to {values}")
    for keys, (t, known) in columns.items():
        yield _ml("OneHotEncoder", [fed(t, (4096, 1), 0, 50)], {f"cats_{keys}": known[:50]})
        yield _ml(
            "CategoryMapper", [fed(t, (8192,), 0, 1100)], {"cats_strings": WORDS, "cats_int64s": numbers}
        )
        yield _ml("ZipMap", [f32(1000, 10)], {f"classlabels_{keys}": known[:10]}, note=keys)
    by_word = Input("map[500]", lambda _: dict.fromkeys(WORDS[::2], 0.5))
    yield _ml("DictVectorizer", [by_word], {"string_vocabulary": WORDS})
    yield _ml("CastMap", [Input("map[1000]", lambda _: dict.fromkeys(numbers, 0.5))], {})


def _forests(rows: int, trees: int = 50, depth: int = 6) -> Iterator[Case]:
    """Of complete trees, whose nodes are numbered level by level."""
    inner, size = 2**depth - 1, 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    leaf, count = node >= inner, trees * (inner + 1)
    features, splits = np.random.default_rng(0).integers(0, FEATURES, len(node)), np.array(_floats(len(node)))
    nodes = {
        "nodes_treeids": tree.tolist(),
        "nodes_nodeids": node.tolist(),
        "nodes_featureids": features.tolist(),
        "nodes_values": splits.tolist(),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_truenodeids": np.where(leaf, 0, 2 * node + 1).tolist(),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * node + 2).tolist(),
    }

    def leaves(prefix: str, targets: int) -> dict[str, Any]:
        columns = {"treeids": tree[leaf], "nodeids": node[leaf], "ids": tree[leaf] % targets}
        named = {f"{prefix}_{name}": column.tolist() for name, column in columns.items()}
        return nodes | named | {f"{prefix}_weights": _floats(count)}

    for x in fed("f32", (rows, FEATURES)), fed("f64", (rows, FEATURES)):
        yield _ml("TreeEnsembleRegressor", [x], leaves("target", 1) | {"n_targets": 1})
        labels = {"classlabels_int64s": list(range(5)), "post_transform": "SOFTMAX"}
        yield _ml("TreeEnsembleClassifier", [x], leaves("class", 5) | labels, outputs=2)
    ensemble = {
        "n_targets": 1,
        "tree_roots": list(range(0, trees * inner, inner)),
        "nodes_featureids": features[~leaf].tolist(),
        "nodes_splits": numpy_helper.from_array(splits[~leaf].astype(np.float32)),
        "nodes_modes": numpy_helper.from_array(np.zeros(trees * inner, np.uint8)),
        "leaf_targetids": [0] * count,
        "leaf_weights": numpy_helper.from_array(np.array(_floats(count), np.float32)),
    }
    for side, offset in ("true", 1), ("false", 2):
        child, owner = 2 * node[~leaf] + offset, tree[~leaf]
        ids = np.where(child < inner, owner * inner + child, owner * (inner + 1) + child - inner)
        ensemble[f"nodes_{side}nodeids"] = ids.tolist()
        ensemble[f"nodes_{side}leafs"] = (child >= inner).astype(int).tolist()
    yield _ml("TreeEnsemble", [f32(rows, FEATURES)], ensemble, opset=5)


def _models() -> Iterator[Case]:
    for t in "f32", "f64":
        x = fed(t, (4096, FEATURES))
        yield _ml("LinearRegressor", [x], {"coefficients": _floats(FEATURES), "intercepts": [0.5]})
        for transform in "NONE", "LOGISTIC", "SOFTMAX":
            linear = {"coefficients": _floats(5 * FEATURES), "intercepts": _floats(5)}
            labels = {"classlabels_ints": list(range(5)), "post_transform": transform}
            yield _ml("LinearClassifier", [x], linear | labels, outputs=2)
    for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
        x = f32(256, FEATURES)
        svm = {"kernel_type": kernel, "kernel_params": [0.02, 0.5, 3.0], "support_vectors": _floats(9600)}
        yield _ml("SVMRegressor", [x], svm | {"n_supports": 300, "coefficients": _floats(300), "rho": [0.1]})
        svm |= {"vectors_per_class": [100] * 3, "coefficients": _floats(600), "rho": _floats(3)}
        svm |= {"classlabels_ints": [0, 1, 2]}
        yield _ml("SVMClassifier", [x], svm, outputs=2)
        odds = {"prob_a": [-1.0] * 3, "prob_b": [0.1] * 3}
        yield _ml("SVMClassifier", [x], svm | odds, outputs=2, note="probabilities")
    yield from _forests(256)
    yield from _forests(1, trees=200)


def _text() -> Iterator[Case]:
    words, sentences = fed("string", (4096,), 0, 1000), _sentences(500)
    yield Case("StringConcat", [words, words])
    yield from (Case("StringSplit", [sentences], each, outputs=2) for each in ({}, {"delimiter": " "}))
    normal = {"case_change_action": "UPPER", "stopwords": WORDS[:100], "locale": "C"}
    yield from (Case("StringNormalizer", [words], normal | {"is_case_sensitive": each}) for each in (0, 1))
    for pattern in r"(\w+ )*\w+7", ".*word12.*", f".*({'|'.join(WORDS[700:])}).*":
        note = "300 alternatives" * (len(pattern) > 100)
        yield Case("RegexFullMatch", [sentences], {"pattern": pattern}, note=note)
    grams = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    counts = {"ngram_counts": [0, 1000], "ngram_indexes": list(range(1500))}
    for t, pool in ("string", {"pool_strings": WORDS * 2}), ("i64", {"pool_int64s": list(range(1000)) * 2}):
        yield Case("TfIdfVectorizer", [fed(t, (64, 100), 0, 1000)], grams | counts | pool)
    split = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    yield Case("com.microsoft::Tokenizer", [sentences], split | {"tokenexp": "[a-z0-9]+"})
    yield Case("com.microsoft::Tokenizer", [sentences], split | {"separators": [" "]})
    yield Case("com.microsoft::MurmurHash3", [words])


def cases() -> Iterator[Case]:
    for part in _features, _models, _text:
        yield from part()
