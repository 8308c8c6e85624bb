import operator
from random import Random

import numpy as np
import pytest

from support import Case, assert_same, load, table

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
AGGREGATES = {"AVERAGE": None, "SUM": sum, "MIN": min, "MAX": max}
NUMBERS = [-np.inf, -2.5, -1, -0.0, 0, 1, 1 + 2**-40, 2, 3, np.inf, np.nan]


def random_tree(chance, depth, modes):
    """A leaf is (target, weight), and a branch (mode, feature, values, missing, if true, if false)."""
    if depth == 0 or chance.random() < 0.15:
        return chance.randrange(3), chance.randrange(-8, 9) / 4
    mode = chance.randrange(modes)
    values = chance.sample(NUMBERS[:-1], chance.randrange(6)) if mode == 6 else [chance.choice(NUMBERS)]
    children = [random_tree(chance, depth - 1, modes) for _ in range(2)]
    return mode, chance.randrange(4), values, chance.randrange(2), *children


def leaf_of(tree, row, dtype):
    while len(tree) > 2:
        mode, feature, values, missing, yes, no = tree
        x, values = row[feature], np.array(values, dtype)
        passes = x in values if mode == 6 else TESTS[mode](x, values[0])
        tree = yes if passes or (missing and np.isnan(x)) else no
    return tree


def predict(trees, rows, aggregate):
    combine = AGGREGATES[aggregate] or (lambda weights: sum(weights) / len(trees))
    leaves = [[leaf_of(tree, row, rows.dtype) for tree in trees] for row in rows]
    return np.array(
        [[combine([w for t, w in row if t == target] or [0]) for target in range(3)] for row in leaves]
    )


def columns(prefix, names, rows):
    return {
        f"{prefix}_{name}": list(column)
        for name, column in zip(names.split(), zip(*rows, strict=True), strict=True)
    }


def by_name(trees, dtype, chance=None):
    """The attributes of TreeEnsembleRegressor. With `chance`, the nodes are in no order."""
    nodes, weights = [], []

    def add(number, tree, first):
        place, name = len(nodes), len(nodes) - first
        nodes.append((number, name, "LEAF", 0, 0.0, 0, 0, 0))
        if len(tree) == 2:
            weights.append((number, name, *tree))
        else:
            mode, feature, [value], missing, *children = tree
            children = [add(number, child, first) for child in children]
            nodes[place] = (number, name, MODES[mode], feature, value, missing, *children)
        return name

    for number, tree in enumerate(trees):
        add(number, tree, len(nodes))
    if chance:
        chance.shuffle(nodes)
    result = columns(
        "nodes",
        "treeids nodeids modes featureids values_as_tensor missing_value_tracks_true "
        "truenodeids falsenodeids",
        nodes,
    )
    result["nodes_values_as_tensor"] = np.array(result["nodes_values_as_tensor"], dtype)
    return result | columns("target", "treeids nodeids ids weights", weights) | {"n_targets": 3}


def by_position(trees, dtype):
    """The attributes of TreeEnsemble."""
    nodes, leaves, members = [], [], []

    def add(tree):
        if len(tree) == 2:
            leaves.append(tree)
            return len(leaves) - 1, 1
        mode, feature, values, missing, yes, no = tree
        nodes.append((mode, feature, 0 if mode == 6 else values[0], missing, *add(yes), *add(no)))
        members.extend([*values, np.nan] if mode == 6 else [])
        return len(nodes) - 1, 0

    roots = [add(tree if len(tree) > 2 else (0, 0, [0], 0, tree, tree))[0] for tree in trees]
    result = columns(
        "nodes",
        "modes featureids splits missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs",
        nodes,
    )
    result |= columns("leaf", "targetids weights", leaves) | {"membership_values": members}
    result |= {
        name: np.array(result[name], dtype) for name in ("nodes_splits", "leaf_weights", "membership_values")
    }
    return result | {"nodes_modes": np.uint8(result["nodes_modes"]), "tree_roots": roots, "n_targets": 3}


def random_case(op, aggregate, dtype, rows, seed):
    chance = Random(seed)
    trees = [random_tree(chance, 5, 7 if op == "TreeEnsemble" else 6) for _ in range(11)]
    x = np.array(chance.choices(NUMBERS, k=4 * rows), dtype).reshape(rows, 4)
    expected = predict(trees, x, aggregate)
    if op == "TreeEnsemble":
        attributes = by_position(trees, dtype) | {"aggregate_function": list(AGGREGATES).index(aggregate)}
        return Case(op, [x], attributes, 5, ML, expected=expected.astype(dtype))
    attributes = by_name(trees, dtype, chance if seed % 2 else None) | {"aggregate_function": aggregate}
    return Case(op, [x], attributes, 3, ML, expected=expected.astype(np.float32))


test_random_trees = table(
    [
        random_case(op, aggregate, dtype, rows, seed)
        for op in ("TreeEnsemble", "TreeEnsembleRegressor")
        for seed, (aggregate, rows) in enumerate(
            [("SUM", 300), ("SUM", 1), ("AVERAGE", 21), ("MIN", 21), ("MAX", 8)]
        )
        for dtype in (np.float32, np.float64)
    ],
    random_case("TreeEnsemble", "SUM", np.float16, 30, 9),
)

STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "class_treeids": [0, 0],
    "class_nodeids": [1, 2],
    "class_ids": [0, 0],
    "class_weights": [0.25, 0.75],
    "classlabels_strings": ["no", "yes"],
}
LOW, HIGH = 1 / (1 + np.exp([0.75, -0.75], dtype=np.float32))


def stump(expected=None, error=None, x=((9, 0), (0, 9)), **changes):
    return Case("TreeEnsembleClassifier", [x], STUMP | changes, 1, ML, 2, expected, error)


test_classifier = table(
    stump([["no", "yes"], [[0.75, 0.25], [0.25, 0.75]]]),
    stump([["yes"], [[0.25, 0.75]]], x=[0.0, 1.0]),
    stump([["no", "yes"], [[1.0, -1.0], [-2.0, 2.0]]], class_weights=[-1.0, 2.0]),
    stump(
        [["no", "yes"], [[HIGH, LOW], [LOW, HIGH]]],
        class_weights=[0.0, 1.5],
        base_values=[-0.75],
        post_transform="LOGISTIC",
    ),
    stump(
        [["c", "b"], [[0, 0.125, 0.25], [0, 0.875, 0]]],
        class_ids=[2, 1],
        base_values=[0.0, 0.125, 0.0],
        classlabels_strings=["a", "b", "c"],
    ),
    stump([["no", "yes"], [[0.25, 0], [0, 0.75]]], class_ids=[0, 1]),
    stump(
        [["c", "b"], [[0, 0, -0.25], [0, -0.5, 0]]],
        class_ids=[2, 1],
        class_weights=[-0.25, -0.5],
        classlabels_strings=["a", "b", "c"],
    ),
    stump([["no", "yes"], [[0, 0.25], [0, 0.75]]], class_ids=[1, 1]),
    stump(
        [["no", "yes"], [[0.0, 0], [0, 1]]],
        class_nodeids=[2, 2],
        class_ids=[1, 1],
        class_weights=[-0.25, 1.0],
        post_transform="SOFTMAX_ZERO",
    ),
    stump([["no", "yes"], [[1.0, 0], [0, 1]]], class_nodeids=[2, 2], class_ids=[1, 1], base_values=[0.5]),
    stump([["no", "no"], [[0.75, 0.25]] * 2], nodes_modes=["LEAF"] * 3, class_nodeids=[0, 2]),
    stump(error="cycle", nodes_truenodeids=[0, 0, 0]),
    stump(error="cycle", nodes_modes=["BRANCH_LT", "BRANCH_LT", "LEAF"], nodes_falsenodeids=[2, 2, 0]),
    stump(error="no node 3", nodes_truenodeids=[3, 0, 0]),
    stump(error="no node -1", class_nodeids=[1, -1]),
    stump(error="two nodes 1", nodes_nodeids=[0, 1, 1]),
    stump(error="feature 2", nodes_featureids=[2, 0, 0]),
    stump(error="feature -1", nodes_featureids=[-1, 0, 0]),
    stump(error="target 2", class_ids=[0, 2]),
    stump(error="nodes_values has 2 entries", nodes_values=[0.0, 0.0]),
    stump(error="3 base values", base_values=[0.0] * 3),
    stump(error="no mode 'BRANCH'", nodes_modes=["BRANCH", "LEAF", "LEAF"]),
)

NODES = {name: value for name, value in STUMP.items() if name.startswith("nodes")}
REPEATED = {"target_treeids": [0] * 4, "target_nodeids": [1, 1, 2, 2], "target_ids": [0] * 4}

test_repeated_weights = table(
    Case(
        "TreeEnsembleRegressor",
        [[[9, 0], [0, 9]]],
        NODES | REPEATED | {"target_weights": [0.0, 5.0, 2.0, 2.0], "n_targets": targets},
        1,
        ML,
        expected=[expected],
    )
    for targets, expected in [(1, [[0.0], [2.0]]), (2, [[5.0, 0], [4.0, 0]])]
)

ONE_BRANCH = by_position([(0, 0, [0], 0, (0, 1), (1, 2))], np.float32)

test_bad_positions = table(
    Case("TreeEnsemble", [[[0.0]]], ONE_BRANCH | change, 5, ML, error=error)
    for change, error in [
        ({"tree_roots": [1]}, "no node 1"),
        ({"nodes_truenodeids": [2]}, "no leaf 2"),
        ({"nodes_truenodeids": [-1]}, "no node -1"),
        ({"nodes_trueleafs": [0]}, "cycle"),
        ({"nodes_modes": np.uint8([6])}, "too few sets"),
        ({"nodes_modes": np.uint8([7])}, "no mode 7"),
        ({"post_transform": 5}, "post_transform"),
    ]
)


@pytest.mark.parametrize("threads", [2, 3])
def test_scores_depend_on_neither_threads_nor_other_rows(threads):
    chance = Random(1)
    attributes = by_position([random_tree(chance, 6, 7) for _ in range(50)], np.float64)
    attributes["leaf_weights"] = np.array([chance.gauss(0, 1) for _ in attributes["leaf_weights"]])
    x = np.array(chance.choices(NUMBERS, k=4 * 1003)).reshape(-1, 4)
    model, feeds = Case("TreeEnsemble", [x], attributes, 5, ML).build()
    model.graph.input[0].type.tensor_type.shape.dim[0].Clear()
    [whole] = load(model, threads=threads).run(None, feeds)
    single = load(model, threads=1)
    assert_same(np.vstack([single.run(None, dict.fromkeys(feeds, row[None]))[0] for row in x]), whole, 0, 0)
