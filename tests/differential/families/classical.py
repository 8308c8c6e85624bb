"""ai.onnx.ml."""

import math

import numpy as np
from onnx import helper

from differential.draw import WORDS, is_float
from differential.generators import generates
from support.values import Seq, as_value, type_of

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# ORT computes in float32, whatever the input.
ROUGHLY = {"rtol": 1e-4, "atol": 2e-5}


def in_ml(names):
    return generates(*(f"ai.onnx.ml::{name}" for name in names.split()))


def eighths(d, count, low=-2, high=2):
    """Their sums and products are exact, so ties are ties in both engines."""
    return [d.randint(8 * low, 8 * high) / 8 for _ in range(count)]


def features(d, count, missing=False):
    shape = [count] if d.chance(0.08) else [d.size(), count]
    values = d.choices([-1, -0.5, 0, 0.5, 1, 2] + [math.nan, math.inf] * missing, k=math.prod(shape))
    dtype = d.dtype("X")
    return (
        np.array(values if is_float(dtype) else np.nan_to_num(values, posinf=3)).astype(dtype).reshape(shape)
    )


def labels(d, count, integers="classlabels_ints"):
    if d.chance():
        return {"classlabels_strings": d.sample(WORDS, count)}
    return {integers: list(range(count)) if d.chance() else d.sample(range(-3, 9), count)}


def transform(d):
    return d.pick("NONE", *TRANSFORMS)


def are_of_one_probability(first, second):
    """Near 0 and 1, a probit magnifies the last places of the float32 probability without bound."""
    first, second = (np.vectorize(math.erf)(x / math.sqrt(2)) / 2 for x in (first, second))
    return abs(first - second) <= 4 * np.finfo(np.float32).eps


def tolerance(name):
    """The probit's formula cancels near 0.5."""
    return ROUGHLY | {"atol": 1e-3, "alike": are_of_one_probability} if name == "PROBIT" else ROUGHLY


@in_ml("Binarizer")
def binarizer(d):
    return d.case([d.tensor("X", d.shape(), edge=True)], threshold=d.pick(0.0, 0.5, -1.0))


def per_feature(d, shape):
    return d.pick(1, shape[-1], shape[min(1, len(shape) - 1)]) or 1


@in_ml("Scaler")
def scaler(d):
    shape = d.shape(low=1, high=3)
    count = per_feature(d, shape)
    return d.case([d.tensor("X", shape)], offset=eighths(d, count), scale=eighths(d, count))


@in_ml("Imputer")
def imputer(d):
    x = d.tensor("X", d.shape(low=1, high=3), edge=True)
    count = d.randint(1, 3) if d.chance(0.2) else per_feature(d, x.shape)
    if is_float(x.dtype):
        return d.case(
            [x], imputed_value_floats=eighths(d, count), replaced_value_float=d.pick(0.0, 1.0, math.nan)
        )
    return d.case([x], imputed_value_int64s=d.choices(range(9), k=count), replaced_value_int64=d.flag())


@in_ml("Normalizer")
def normalizer(d):
    x = d.tensor("X", d.shape(low=1, high=2), high=d.pick(0, 4))
    if is_float(x.dtype) and x.size and d.chance(0.3):
        x.flat[d.randrange(x.size)] = d.pick(math.nan, math.inf, -math.inf)
    return d.case([x], settings=ROUGHLY, norm=d.pick("MAX", "L1", "L2"))


@in_ml("ArrayFeatureExtractor")
def extractor(d):
    x = d.tensor("X", d.shape(low=1))
    return d.case([x, d.tensor("Y", d.shape(high=2), 0, max(x.shape[-1] - 1, 0))])


@in_ml("FeatureVectorizer")
def feature_vectorizer(d):
    rows = d.pick(1, d.size())
    shapes = [[rows, *d.shape(low=int(rows > 1), high=2)] for _ in range(d.randint(1, 3))]
    inputs = [d.tensor("X", shape) for shape in shapes]
    return d.case(inputs, inputdimensions=[d.pick(math.prod(shape[1:]), d.size()) for shape in shapes])


def table(d, role, values):
    """A LabelEncoder's keys or values."""
    lists = {"object": "strings", "int64": "int64s", "float32": "floats"}
    if values.dtype.name in lists and (d.version < 4 or d.chance()):
        return {f"{role}_{lists[values.dtype.name]}": values.tolist()}
    return {f"{role}_tensor": values}


@in_ml("LabelEncoder")
def label_encoder(d):
    if d.version < 2:
        x = d.tensor("X", d.shape())
        return d.case([x], classes_strings=d.choices(WORDS, k=4), default_int64=7, default_string="?")
    count = d.randint(1, 6)
    keys, values = d.tensor("X", [count], edge=True), d.tensor("Y", [count])
    x = np.array(d.choices([*keys, *d.tensor("X", [2])], k=6), keys.dtype).reshape(d.pick([6], [2, 3]))
    attributes = table(d, "keys", keys) | table(d, "values", values)
    if "values_tensor" in attributes:
        return d.case([x], **attributes, default_tensor=d.tensor("Y", [1]))
    return d.case([x], **attributes, default_int64=7, default_string="?", default_float=0.5)


@in_ml("CategoryMapper")
def category_mapper(d):
    pairs = {"cats_strings": d.choices(WORDS, k=5), "cats_int64s": d.choices(range(-2, 5), k=5)}
    return d.case([d.tensor("X", d.shape())], **pairs, default_int64=7, default_string="?")


@in_ml("OneHotEncoder")
def one_hot_encoder(d):
    x, count = d.tensor("X", d.shape(high=3)), d.randint(1, 9)
    if is_float(x.dtype) and x.size and d.chance(0.3):
        x.flat[0] = d.pick(math.nan, math.inf)
    if x.dtype == object:
        return d.case([x], cats_strings=d.choices(WORDS, k=count), zeros=d.pick(0, 1, 1, 1))
    return d.case([x], cats_int64s=d.choices(range(-4, 5), k=count), zeros=d.pick(0, 1, 1, 1))


@in_ml("ZipMap")
def zip_map(d):
    count = d.randint(1, 5)
    [(name, keys)] = labels(d, count, "classlabels_int64s").items()
    keys = d.choices(keys, k=count) if d.chance(0.2) else keys
    declared = {"output_types": {0: type_of(Seq([{keys[0]: 0.0}]))}}
    return d.case([features(d, count)], settings=declared, **{name: keys})


def map_of(d, keys):
    """The map, and its declaration. ORT's Python feeds any real number as a float."""
    values = d.tensor(np.float32, [len(keys)])
    key, item = (helper.np_dtype_to_tensor_dtype(x.dtype) for x in (as_value(keys), values))
    declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(item, None))
    return dict(zip(keys, values.tolist(), strict=True)), {"input_types": {"x0": declared}}


@in_ml("DictVectorizer")
def dict_vectorizer(d):
    name, words = d.pick(("string_vocabulary", WORDS), ("int64_vocabulary", range(-2, 7)))
    x, settings = map_of(d, d.sample(words, d.randint(1, 6)))
    return d.case([x], settings=settings, **{name: d.choices(words, k=d.randint(1, 6))})


@in_ml("CastMap")
def cast_map(d):
    x, settings = map_of(d, d.sample(range(8), d.randint(1, 5)))
    target, form = d.pick("TO_FLOAT", "TO_STRING", "TO_INT64"), d.pick("DENSE", "SPARSE")
    return d.case([x], settings=settings, cast_to=target, map_form=form, max_map=d.randint(1, 9))


@in_ml("LinearRegressor LinearClassifier")
def linear(d):
    rows, count, name = d.randint(1, 4), d.randint(1, 4), transform(d)
    return d.case(
        [features(d, count)],
        settings=tolerance(name),
        coefficients=eighths(d, rows * count + d.chance(0.05)),
        intercepts=eighths(d, rows + d.chance(0.05)),
        targets=rows,
        multi_class=d.flag(),
        post_transform=name,
        **labels(d, max(rows, 2) + d.chance(0.05)),
    )


@in_ml("SVMRegressor SVMClassifier")
def support_vectors(d):
    count, name = d.randint(1, 4), transform(d)
    classes = d.randint(2, 4) if d.has("prob_a") else 1
    pairs = max(classes * (classes - 1) // 2, 1)
    attributes = {"coefficients": eighths(d, classes * count)}
    if d.chance(0.8):
        sizes = [d.randint(1, 3) for _ in range(classes)]
        attributes = {
            "vectors_per_class": sizes,
            "n_supports": sum(sizes),
            "support_vectors": eighths(d, sum(sizes) * count, -1, 1),
            # Not eighths: the kernels round, and a decision of almost 0 could go either way.
            "coefficients": [d.uniform(-1, 1) for _ in range(max(classes - 1, 1) * sum(sizes))],
        }
        if d.chance(0.4):
            attributes |= {"prob_a": eighths(d, pairs), "prob_b": eighths(d, pairs)}
    return d.case(
        [features(d, count)],
        settings=tolerance(name),
        kernel_type=d.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
        kernel_params=[d.pick(0.25, 0.5), d.pick(0.0, 1.0), d.pick(1.0, 2.0, 3.0)],
        rho=[d.uniform(-1, 1) for _ in range(pairs)],
        one_class=d.pick(0, 0, 1),
        post_transform=name,
        **attributes,
        **labels(d, classes),
    )


def columns(prefix, names, rows):
    return {f"{prefix}_{name}": [row[i] for row in rows] for i, name in enumerate(names.split())}


def threshold(d):
    return d.pick(-0.5, 0.0, 0.5, 1.0, 0.1, math.inf)


def named_trees(d, count, targets, prefix):
    """Leaves vote in one of the ways in which exporters write them."""
    nodes, votes = [], []
    low, same_mode = d.pick(0, -1), d.chance() and d.choice(MODES)
    voters = d.pick(
        lambda tree: range(targets),
        lambda tree: [0],
        lambda tree: [targets - 1],
        lambda tree: [tree % targets],
        lambda tree: d.choices(range(targets), k=d.randint(0, 3)),
    )

    def add(tree, first, depth):
        place = len(nodes)
        nodes.append((tree, place - first, "LEAF", 0, 0.0, 0, 0, 0))
        if depth == 0:
            votes.extend((tree, place - first, target, *eighths(d, 1, low, 1)) for target in voters(tree))
        else:
            children = [add(tree, first, d.randrange(depth)) for _ in range(2)]
            test = same_mode or d.choice(MODES), d.randrange(count), threshold(d), d.flag()
            nodes[place] = (tree, place - first, *test, *children)
        return place - first

    for tree in range(d.randint(1, 4)):
        add(tree, len(nodes), d.randint(0, 3))
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    attributes = columns("nodes", names, nodes) | columns(prefix, "treeids nodeids ids weights", votes)
    if d.chance(0.4):
        attributes["base_values"] = eighths(d, d.pick(1, targets, targets))
    if d.has("nodes_values_as_tensor") and d.chance(0.3):
        dtype = np.float64 if d.dtype("X") == np.float64 else np.float32
        for name in sorted({"nodes_values", f"{prefix}_weights", "base_values"} & attributes.keys()):
            attributes[f"{name}_as_tensor"] = np.array(attributes.pop(name), dtype)
    return attributes


@in_ml("TreeEnsembleRegressor TreeEnsembleClassifier")
def tree_ensemble_by_name(d):
    count, name = d.randint(1, 3), transform(d)
    prefix, targets = (
        ("class", d.pick(1, 2, 2, 2, 3, 4)) if d.has("class_ids") else ("target", d.pick(1, 1, 2, 3))
    )
    return d.case(
        [features(d, count, missing=True)],
        settings=tolerance(name),
        n_targets=targets,
        aggregate_function=d.pick("SUM", "SUM", "AVERAGE", "MIN", "MAX"),
        post_transform=name,
        **named_trees(d, count, targets, prefix),
        **labels(d, targets, "classlabels_int64s"),
    )


@in_ml("TreeEnsemble")
def tree_ensemble_by_position(d):
    count, targets, name = d.randint(1, 3), d.randint(1, 3), transform(d)
    nodes, leaves = [], []
    if d.dtype("X") == np.float16:  # ORT casts the input, and then finds the attributes of another type
        d.types["T"] = "tensor(float)"

    def add(depth):
        if depth == 0:
            leaves.append((d.randrange(targets), *eighths(d, 1)))
            return len(leaves) - 1, 1
        place = len(nodes)
        nodes.append(None)
        test = d.randrange(7), d.randrange(count), threshold(d), d.flag()
        nodes[place] = (*test, *add(d.randrange(depth)), *add(d.randrange(depth)))
        return place, 0

    roots = [add(d.randint(1, 3))[0] for _ in range(d.randint(1, 3))]
    names = "modes featureids splits missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
    attributes = columns("nodes", names, nodes) | columns("leaf", "targetids weights", leaves)
    sets = [d.sample([0, 1, 2, 3, -1, 40], d.randint(1, 3)) for node in nodes if node[0] == 6]
    attributes["membership_values"] = [value for members in sets for value in [*members, math.nan]]
    for tensor in ("nodes_splits", "leaf_weights", "membership_values"):
        attributes[tensor] = d.array("X", attributes[tensor]) if attributes[tensor] else None
    return d.case(
        [features(d, count, missing=True).reshape(-1, count)],
        settings=tolerance(name),
        **attributes | {"nodes_modes": np.uint8(attributes["nodes_modes"])},
        tree_roots=roots,
        n_targets=targets,
        aggregate_function=d.randrange(4),
        post_transform=TRANSFORMS.index(name),
    )
