"""Nodes for the type sweep to retype: the onnx package's node cases, and ours where those do not serve."""

import itertools
from collections import defaultdict

import numpy as np
import onnx

from bench.cache import CACHE
from conformance import node_cases
from support import Case, Seq, ramp, random

ML = "ai.onnx.ml"
X = np.float32([[1, 2, 4], [2, 1, 1]])  # every type holds these
IMAGE = ramp(1, 2, 4, 4) % 3
ITEMS = Seq([X, X + 1])
SCALE, ZERO = np.float32(0.5), np.int8(0)
QUANTISED = [ramp(1, 2, 2, 2, dtype=np.uint8) % 5, SCALE, np.uint8(1)]

TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [1.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
STUMP = {"featureids": 0, "truenodeids": 0, "trueleafs": 1, "falsenodeids": 1, "falseleafs": 1}


def leaves(role, ids):
    return {
        f"{role}_treeids": [0, 0],
        f"{role}_nodeids": [1, 2],
        f"{role}_ids": ids,
        f"{role}_weights": [0.25, 0.75],
    }


def labels(prefix, integers="ints"):
    return [{f"{prefix}_{integers}": [3, 4, 5]}, {f"{prefix}_strings": ["a", "b", "c"]}]


LINEAR = {"coefficients": [1.0, -1, 0.5, 0, 2, -1, 0.25, 0, 0]}
UNIGRAMS = {
    "mode": "TF",
    "ngram_counts": [0],
    "ngram_indexes": [0, 1],
    "min_gram_length": 1,
    "max_gram_length": 1,
    "max_skip_count": 0,
}

OURS = [
    Case("BatchNormalization", [IMAGE, [1.0, 2], [0.5, 1], [1.0, 0], [1.0, 4]]),
    Case("Cast", [X], {"to": 11}),
    Case("CastLike", [X, np.zeros(1)]),
    Case("Clip", [X, 2.0, 3.0]),
    Case("Constant", [], {"value": X}),
    Case("ConstantOfShape", [[2, 3]], {"value": np.float32([1])}),
    Case("DepthToSpace", [ramp(1, 4, 2, 3)], {"blocksize": 2}),
    Case("DequantizeLinear", [np.int8([0, 1, 1]), SCALE, np.int8(0)]),
    Case("DequantizeLinear", [np.int8([0, 1, 1]), SCALE], {"output_dtype": 1}),
    Case("DFT", [X[..., None], 4]),
    Case("Erf", [X - 1]),
    Case("HammingWindow", [5], {"periodic": 0}, 17, expected=np.float32([4, 25, 46, 25, 4]) / 46),
    Case("QLinearConv", [*QUANTISED, *QUANTISED, *QUANTISED[1:], np.int32([5])]),
    [
        Case(
            op,
            [X[:, None], *(random(1, gates * 2, depth) for depth in (3, 2)), None, np.int32([2])],
            {"hidden_size": 2},
        )
        for op, gates in (("RNN", 1), ("GRU", 3))
    ],
    Case("Scatter", [X, [[1, 0, 0]], X[:1] * 2], opset=9, expected=np.float32([[1, 4, 8], [2, 1, 1]])),
    Case("Dropout", [X]),
    Case("Dropout", [X], opset=10, outputs=2, expected=[X, np.zeros(X.shape, bool)]),
    Case("Dropout", [X, 0.5], outputs=2),
    Case("Gemm", [X, X.T, X[:, :2]]),
    Case("GlobalLpPool", [IMAGE], expected=np.sqrt((IMAGE**2).sum((2, 3), keepdims=True))),
    [Case(op, [X], {"axis": 1}) for op in ("Hardmax", "LogSoftmax", "Softmax")],
    Case("MatMul", [X, X.T]),
    Case(
        "MaxRoiPool",
        [IMAGE, [[0.0, 0, 0, 1, 0]]],
        {"pooled_shape": [1, 1]},
        expected=np.float32([[[[1]], [[2]]]]),
    ),
    Case("Multinomial", [X], {"sample_size": 2}, expected=np.zeros((2, 2), np.int32)),
    Case("Pad", [X, [0, 1, 1, 0], 2.0]),
    Case("Pow", [X, X % 3]),
    Case("QLinearMatMul", [np.int8(X), SCALE, ZERO, np.int8(X.T), SCALE, ZERO, SCALE / 2, ZERO]),
    Case("QuantizeLinear", [X / 4, SCALE, np.uint8(0)]),
    [Case(op, [], {"shape": [2, 3]}) for op in ("RandomNormal", "RandomUniform")],
    [Case(op, [X], {"dtype": 1}) for op in ("RandomNormalLike", "RandomUniformLike")],
    Case("Range", [1.0, 8.0, 2.0]),
    [Case(f"Reduce{name}", [X + 1, [1]]) for name in ("L1", "L2", "LogSum", "Mean", "Prod", "SumSquare")],
    Case("Resize", [IMAGE, np.float32([]), [1.0, 1, 2, 2]]),
    Case("Resize", [IMAGE, [1.0, 1, 2, 2]], opset=10, expected=IMAGE.repeat(2, 2).repeat(2, 3)),
    Case("RoiAlign", [IMAGE * 0 + 3, [[0.0, 0, 2, 2]], [0]]),
    Case("Split", [X, [1, 2]], {"axis": 1}, outputs=2),
    Case("TopK", [X, [2]], outputs=2),
    Case("Unpack", [np.uint8([[27], [6]]), 4], {"bits": 2}),
    Case("ConcatFromSequence", [ITEMS], {"axis": 1}),
    Case("SequenceAt", [ITEMS, 1]),
    Case("SequenceConstruct", [X, X + 1]),
    Case("SequenceErase", [ITEMS, 0]),
    Case("SequenceInsert", [ITEMS, X * 2, 1], expected=[Seq([X, X * 2, X + 1])]),
    Case("SequenceLength", [ITEMS], expected=2),
    Case("ArrayFeatureExtractor", [X, [2, 0]], domain=ML),
    Case("FeatureVectorizer", [X, X], {"inputdimensions": [3, 3]}, domain=ML, expected=np.hstack([X, X])),
    Case("Imputer", [X], {"imputed_value_floats": [7.0], "replaced_value_float": 2.0}, domain=ML),
    Case("Imputer", [X.astype(int)], {"imputed_value_int64s": [7], "replaced_value_int64": 2}, domain=ML),
    [
        Case("LinearClassifier", [X], LINEAR | {"intercepts": [0.0, 0, 0]} | each, domain=ML, outputs=2)
        for each in labels("classlabels")
    ],
    Case("LinearRegressor", [X], LINEAR | {"intercepts": [0.0, 1, 2], "targets": 3}, domain=ML),
    Case("Normalizer", [X], domain=ML),
    Case("OneHotEncoder", [X], {"cats_int64s": [1, 2, 4]}, domain=ML),
    Case("OneHotEncoder", [["b", "a"]], {"cats_strings": ["a", "b"]}, domain=ML),
    Case("TfIdfVectorizer", [["b", "a", "b"]], UNIGRAMS | {"pool_strings": ["a", "b"]}),
    Case("Scaler", [X], {"offset": [1.0], "scale": [0.5]}, domain=ML),
    [
        Case(
            "SVMClassifier",
            [X],
            LINEAR | {"rho": [0.0], "kernel_params": [0.0, 0, 0]} | each,
            1,
            ML,
            2,
            [np.array(*each.values())[[0, 0]], [[1.0, 0, 0.25], [1.5, 1, 0.5]]],
        )
        for each in labels("classlabels")
    ],
    Case(
        "SVMRegressor",
        [X],
        {"coefficients": [1.0, -1, 0.5], "rho": [0.5], "kernel_params": [0.0, 0, 0]},
        domain=ML,
    ),
    [
        Case("TreeEnsembleClassifier", [X], TREE | leaves("class", [0, 2]) | each, 3, ML, 2)
        for each in labels("classlabels", "int64s")
    ],
    Case("TreeEnsembleRegressor", [X], TREE | leaves("target", [0, 0]) | {"n_targets": 1}, 3, ML),
]

# The types of these follow from their attributes or maps, so each has a template that is not retyped.
TYPED_BY_ATTRIBUTES = {
    "CastMap",
    "CategoryMapper",
    "DictVectorizer",
    "LabelEncoder",
    "ZipMap",
    "TreeEnsemble",
}
# These take strings if their attributes list strings, and numbers if not.
STRINGS_BY_ATTRIBUTES = {"OneHotEncoder", "TfIdfVectorizer"}
NAMES, NUMBERS = np.array(["a", "b"], object), np.array([3, 4])
LISTS = {"strings": NAMES, "int64s": NUMBERS, "floats": NUMBERS.astype(np.float32)}
TENSORS = [*LISTS.values(), *(NUMBERS.astype(dtype) for dtype in (np.int16, np.int32, np.float64))]


def _typed_by_attributes():
    for given, wanted in ((NAMES, NUMBERS), (NUMBERS, NAMES)):
        pairs = {"cats_strings": ["a", "b"], "cats_int64s": [3, 4]}
        yield Case("CategoryMapper", [given], pairs, domain=ML, expected=wanted)
        classes = {
            "classes_strings": [*"xyzab"],
            f"default_{'int64' if given is NAMES else 'string'}": wanted[0],
        }
        yield Case("LabelEncoder", [given], classes, 1, ML, expected=wanted)
    for (key_kind, keys), (value_kind, values) in itertools.product(LISTS.items(), repeat=2):
        pairs = {f"keys_{key_kind}": keys.tolist(), f"values_{value_kind}": values.tolist()}
        yield Case("LabelEncoder", [keys[::-1]], pairs, 2, ML, expected=values[::-1])
    for each in TENSORS:
        pairs = {"keys_tensor": each, "values_tensor": each[::-1], "default_tensor": each[:1]}
        yield Case("LabelEncoder", [each], pairs, domain=ML, expected=each[::-1])
    for to, wanted in (
        ("FLOAT", LISTS["floats"]),
        ("INT64", NUMBERS),
        ("STRING", np.array(["3", "4"], object)),
    ):
        for given in ({0: "3", 1: "4"}, {0: 3.0, 1: 4.0})[: 1 if to == "STRING" else 2]:
            yield Case("CastMap", [given], {"cast_to": f"TO_{to}"}, domain=ML, expected=wanted[None])
    for (kind, keys), values in itertools.product((("string", NAMES), ("int64", NUMBERS)), TENSORS):
        vocabulary = {f"{kind}_vocabulary": keys.tolist()}
        given = dict(zip(keys.tolist(), values, strict=True))
        yield Case("DictVectorizer", [given], vocabulary, domain=ML, expected=values[None])
    for kind in ("strings", "int64s"):
        rows = Seq(dict(zip(LISTS[kind].tolist(), row, strict=True)) for row in X[:, :2])
        yield Case(
            "ZipMap", [X[:, :2]], {f"classlabels_{kind}": LISTS[kind].tolist()}, domain=ML, expected=[rows]
        )
    for dtype in (np.float16, np.float32, np.float64):
        stump = {f"nodes_{name}": [value] for name, value in STUMP.items()} | {
            "nodes_modes": np.uint8([0]),
            "nodes_splits": np.array([1.5], dtype),
            "leaf_targetids": [0, 0],
            "leaf_weights": np.array([3, 4], dtype),
            "tree_roots": [0],
            "n_targets": 1,
        }
        yield Case("TreeEnsemble", [X.astype(dtype)], stump, domain=ML, expected=NUMBERS[:, None])


# Operators that hold or pass on values of any type, in graphs that hand back their input.
BRANCH = "b() => (r) { r = Identity(x) }"
BODY = "b(int64 i, bool go, state) => (bool go_on, next) { go_on = Identity(go)  next = Identity(state) }"
CARRIERS = {
    "BitCast": "bits = BitCast<to = BITS>(x)  y = BitCast<to = TYPE>(bits)",
    "Identity": "y = Identity(x)",
    "If": f"y = If(yes)<then_branch = {BRANCH}, else_branch = {BRANCH}>",
    "Loop": f"y = Loop(two, yes, x)<body = {BODY}>",
    "Optional": "o = Optional(x)  y = OptionalGetElement(o)",
    "OptionalGetElement": "y = OptionalGetElement(x)",
    "OptionalHasElement": f"""has = OptionalHasElement(x)
        y = If(has)<then_branch = {BRANCH}, else_branch = b() => (r) {{ r = Not(yes) }}>""",
    "Scan": "y = Scan(x)<num_scan_inputs = 1, body = b(row) => (r) { r = Identity(row) }>",
    "SequenceEmpty": "e = SequenceEmpty<dtype = TYPE>()  s = SequenceInsert(e, x)  y = SequenceAt(s, zero)",
    "SequenceMap": """s = SequenceConstruct(x)
        m = SequenceMap(s, x)<body = b(item, other) => (r) { r = Identity(item) }>
        y = SequenceAt(m, zero)""",
}


def _from_node_case(content, inputs):
    model = onnx.load_from_string(content)
    if len(model.graph.node) != 1 or model.graph.initializer:
        return None
    node = model.graph.node[0]
    given = dict(zip((value.name for value in model.graph.input), inputs, strict=True))
    values = [
        Seq(given[name]) if isinstance(given.get(name), list) else given.get(name) for name in node.input
    ]
    if any(
        isinstance(value, np.ndarray) and value.ndim > 1 and not 0 < value.size < 3000 for value in values
    ):
        return None
    attributes = {attribute.name: attribute for attribute in node.attribute}
    opset = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
    outputs = [name and f"output{i}" for i, name in enumerate(node.output)]
    return Case(node.op_type, values, attributes, opset, node.domain, outputs)


def _plainness(case):
    """Floats retype best, and few attributes suit the most opsets."""
    first = next((value for value in case.inputs if isinstance(value, np.ndarray)), X)
    return first.dtype != np.float32, first.size < 3, len(case.attributes)


def load():
    """By domain and name, in the order in which to try them."""
    templates = defaultdict(list)
    theirs = [_from_node_case(case.model, case.data_sets[0][0]) for case in node_cases.load(CACHE).values()]
    ours = [case for entry in OURS for case in ([entry] if isinstance(entry, Case) else entry)]
    for case in ours + list(_typed_by_attributes()) + sorted(filter(None, theirs), key=_plainness):
        templates[case.domain, case.op].append(case)
    return templates
