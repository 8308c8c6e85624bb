"""ai.onnx.ml without its trees. tests/exporters checks support vector machines against scikit-learn."""

from statistics import NormalDist

import numpy as np
import pytest

from support import Case, Seq, ramp, random, run, table

NUMBER_TYPES = (np.float32, np.float64, np.int32, np.int64)
NAN = float("nan")


def ml(op, inputs, expected=None, error=None, opset=None, outputs=1, **attributes):
    return Case(op, inputs, attributes, opset, "ai.onnx.ml", outputs, expected, error)


X = np.array([[3, -4, 0], [0, 0, 0]])
TYPED = [X.astype(dtype) for dtype in NUMBER_TYPES]

test_features = table(
    [ml("Binarizer", [x], (x > -0.5).astype(x.dtype), threshold=-0.5) for x in TYPED],
    [ml("Scaler", [x], np.float32((X - [1, 2, 3]) / 2), offset=[1.0, 2.0, 3.0], scale=[0.5]) for x in TYPED],
    ml("Scaler", [X], error="2 entries for 3 features", offset=[1.0, 2.0]),
    ml(
        "Imputer",
        [[[NAN, 1, NAN]]],
        [[[7.0, 1, 9]]],
        imputed_value_floats=[7.0, 8.0, 9.0],
        replaced_value_float=NAN,
    ),
    ml("Imputer", [TYPED[1]], np.where(X == 0, 0.5, X), imputed_value_floats=[0.5]),
    [
        ml("Imputer", [x], np.where(x == -4, 6, x), imputed_value_int64s=[6], replaced_value_int64=-4)
        for x in TYPED[2:]
    ],
    ml("Imputer", [X], error="imputed_value"),
    [
        ml("Normalizer", [x], np.float32(X / divisor), norm=norm)
        for norm, divisor in [("MAX", 3), ("L1", 7), ("L2", 5)]
        for x in TYPED[::3]
    ],
    ml("ArrayFeatureExtractor", [ramp(2, 3, 4), [[3], [0]]]),
    ml("ArrayFeatureExtractor", [["a", "b", "c"], [2, 2, 0]], [[["c", "c", "a"]]]),
    ml("ArrayFeatureExtractor", [X, [3]], error="index 3"),
    ml("FeatureVectorizer", [X, ramp(2, 1)], [[[3.0, -4, 0, 0], [0, 0, 1, 0]]], inputdimensions=[2, 2]),
    ml("FeatureVectorizer", [[1, 2]], [[[1.0, 2.0]]]),
    ml("FeatureVectorizer", [X, ramp(3, 1)], error="rows", inputdimensions=[2, 2]),
)

CATEGORIES = {"cats_strings": ["a", "b"], "cats_int64s": [7, 5]}

test_encoders = table(
    ml("LabelEncoder", [["b", "x"]], [[1, -1]], opset=1, classes_strings=["a", "b"]),
    ml("LabelEncoder", [[0, 2]], [["a", "_Unused"]], opset=1, classes_strings=["a", "b"]),
    ml(
        "LabelEncoder",
        [[NAN, 1.5, -0.0, 2]],
        [["n", "x", "z", ""]],
        opset=2,
        keys_floats=[1.5, -NAN, 0.0],
        values_strings=["x", "n", "z"],
        default_string="",
    ),
    ml("LabelEncoder", [[[1], [2]]], [[[0.5], [0.0]]], keys_int64s=[1, 1], values_floats=[0.5, 0.25]),
    ml(
        "LabelEncoder",
        [np.int32([4, 5])],
        np.int16([8, 9]),
        keys_tensor=np.int32([4]),
        values_tensor=np.int16([8]),
        default_tensor=np.int16([9]),
    ),
    ml(
        "LabelEncoder",
        [ramp(1000, dtype=object)],
        np.arange(1000)[::-1],
        keys_strings=list(ramp(1000, dtype=object))[::-1],
        values_int64s=range(1000),
    ),
    ml("LabelEncoder", [[1]], error="2 keys for 1 values", keys_int64s=[1, 2], values_int64s=[1]),
    ml("LabelEncoder", [["a"]], error="another type", keys_int64s=[1], values_int64s=[1]),
    ml("CategoryMapper", [["b", "c"]], [[5, 0]], default_int64=0, **CATEGORIES),
    ml("CategoryMapper", [[7, 0]], [["a", "_Unused"]], **CATEGORIES),
    [ml("OneHotEncoder", [x], np.float32(X[..., None] == [0, 3]), cats_int64s=[0, 3]) for x in TYPED],
    ml("OneHotEncoder", [[NAN, 0.5]], [[[0.0], [1.0]]], cats_int64s=[0]),
    ml("OneHotEncoder", [["b"]], [[[0.0, 1.0]]], cats_strings=["a", "b"], zeros=0),
    ml("OneHotEncoder", [["b", "c"]], error="element 1 is in no category", cats_strings=["a", "b"], zeros=0),
    ml("OneHotEncoder", [[1]], error="of type string", cats_strings=["a"]),
)

test_maps = table(
    ml(
        "ZipMap",
        [ramp(2, 2)],
        [Seq([{"a": 0.0, "b": 1.0}, {"a": 2.0, "b": 3.0}])],
        classlabels_strings=["a", "b"],
    ),
    ml("ZipMap", [ramp(2)], [Seq([{9: 0.0, 4: 1.0}])], classlabels_int64s=[9, 4]),
    ml("ZipMap", [ramp(0, 1)], [Seq()], classlabels_int64s=[9]),
    ml("ZipMap", [ramp(2)], error="1 labels for 2 scores", classlabels_int64s=[9]),
    ml(
        "DictVectorizer",
        [{"c": 1.5, "x": 2.0, "a": 3.0}],
        [[[3.0, 0, 1.5]]],
        string_vocabulary=["a", "b", "c"],
    ),
    ml("DictVectorizer", [{"a": 1.5}], [[[1.5, 0, 1.5]]], string_vocabulary=["a", "b", "a"]),
    ml("DictVectorizer", [{5: "x"}], [[["", "x"]]], int64_vocabulary=[4, 5]),
    ml("DictVectorizer", [{"a": 2}], [[[2]]], string_vocabulary=["a"]),
    ml("DictVectorizer", [{5: 1.0}], error="vocabulary of string", string_vocabulary=["a"]),
    ml("CastMap", [{5: 1.5, 2: 2.5}], [[[2.5, 1.5]]]),
    ml(
        "CastMap",
        [{2: "7", 0: "-1", 9: "3"}],
        [[[-1, 0, 7, 0]]],
        cast_to="TO_INT64",
        map_form="SPARSE",
        max_map=4,
    ),
    ml("CastMap", [{1: 1.5}], [[["1.500000"]]], cast_to="TO_STRING"),
    ml("CastMap", [{-1: 1.5}], error="key -1", map_form="SPARSE"),
)


@pytest.mark.parametrize(
    ("labels", "pairs"),
    [
        ({"classlabels_int64s": [9, -4, 9]}, [(-4, 1), (9, 2)]),
        ({"classlabels_strings": ["é", "b", "B"]}, [("B", 2), ("b", 1), ("é", 0)]),
    ],
)
def test_the_keys_of_a_map_ascend(labels, pairs):
    [[row]] = run(*ml("ZipMap", [ramp(1, 3)], **labels).build())
    assert list(row.items()) == pairs


ROWS = random(5, 3)
THREE = {"coefficients": random(9).tolist(), "intercepts": random(3).tolist()}
SHARES = [0.01, 0.3, 0.5, 0.75, 0.999]
IDENTITY = {"coefficients": [1.0]}
MACHINE = {
    "support_vectors": random(6).tolist(),
    "coefficients": [0.5, -1.5],
    "rho": [0.25],
    "kernel_params": [0.5, 1.0, 3.0],
}

test_models = table(
    [
        ml(
            "LinearClassifier",
            [ROWS],
            outputs=2,
            classlabels_ints=[4, 5, 6],
            post_transform=transform,
            **THREE,
        )
        for transform in ("NONE", "SOFTMAX", "LOGISTIC")
    ],
    ml(
        "LinearClassifier",
        [[[2], [-1]]],
        [["b", "a"], [[-1.0, 2], [2, -1]]],
        outputs=2,
        classlabels_strings=["a", "b"],
        **IDENTITY,
    ),
    ml(
        "LinearClassifier", [ROWS], error="2 labels for 3 scores", outputs=2, classlabels_ints=[4, 5], **THREE
    ),
    ml("LinearRegressor", [ROWS], targets=3, **THREE),
    [ml("LinearRegressor", [x], [[[-5.0], [0.0]]], coefficients=[1.0, 2.0, 3.0]) for x in TYPED],
    Case(
        "LinearRegressor",
        [np.array(SHARES)[:, None]],
        IDENTITY | {"post_transform": "PROBIT"},
        domain="ai.onnx.ml",
        expected=np.float32([[NormalDist().inv_cdf(p)] for p in SHARES]),
        rtol=2e-3,  # of the approximation that ONNX's reference uses too
    ),
    [
        ml("LinearRegressor", [[2.0]], [[[2.0]]], post_transform=name, **IDENTITY)
        for name in ("LOGISTIC", "SOFTMAX")
    ],
    ml(
        "LinearRegressor",
        [[2.0]],
        [[[0.5, 0, 0.5]]],
        targets=3,
        coefficients=[1.0, 0.0, 1.0],
        post_transform="SOFTMAX_ZERO",
    ),
    ml("LinearRegressor", [ROWS], error="2 coefficients", coefficients=[1.0] * 2),
    [
        ml("SVMRegressor", [ROWS], kernel_type=kernel, n_supports=2, **MACHINE)
        for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
    ],
    ml("SVMRegressor", [X], [[[-1.0], [1.0]]], coefficients=[1.0, 2.0, 3.0], rho=[1.0], one_class=1),
    ml(
        "SVMRegressor",
        [[[2.0]]],
        [[[9.0]]],
        n_supports=2,
        support_vectors=[1.0, 3.0, 7.0],
        coefficients=[1.0, 1.0],
        rho=[1.0],
    ),
    ml("SVMRegressor", [ROWS], error="2 coefficients, not 3", n_supports=3, **MACHINE),
    ml("SVMRegressor", [ROWS[:, :2]], error="2 vectors of 2 features", n_supports=2, **MACHINE),
    ml(
        "SVMClassifier",
        [[[2.0], [-1.0]]],
        [[7, 8], [[3.0, -1], [0, 2]]],
        outputs=2,
        classlabels_ints=[7, 8],
        coefficients=[1.0, -1.0],
        rho=[1.0],
    ),
    ml(
        "SVMClassifier",
        [ROWS],
        error="1 entries for 2 classes",
        outputs=2,
        classlabels_ints=[0, 1],
        vectors_per_class=[2],
        **MACHINE,
    ),
    ml(
        "SVMClassifier",
        [ROWS],
        error="prob_a",
        outputs=2,
        classlabels_ints=[0, 1],
        vectors_per_class=[1, 1],
        prob_a=[1.0],
        **MACHINE,
    ),
)


def regressor(kernel, degree, offset=0):
    """More rows and vectors than a tile has, with remainders."""
    x, vectors, weights = random(21, 11) + offset, random(45, 11, seed=1) + offset, random(45, seed=2)
    rows, columns = x.astype(float), vectors.astype(float)
    products = rows @ columns.T
    values = {
        "LINEAR": lambda: products,
        "POLY": lambda: (products / 64 + 1) ** degree,
        "RBF": lambda: np.exp(-((rows[:, None] - columns) ** 2).sum(2) / 64),
        "SIGMOID": lambda: np.tanh(products / 64 + 1),
    }[kernel]()
    return ml(
        "SVMRegressor",
        [x],
        [np.float32(values @ weights + 100)[:, None]],
        kernel_type=kernel,
        kernel_params=[1 / 64, 1.0, degree],
        n_supports=45,
        support_vectors=vectors.ravel().tolist(),
        coefficients=weights.tolist(),
        rho=[100.0],
    )


test_many_support_vectors = table(
    [regressor(kernel, 3.0) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")],
    [regressor("POLY", degree) for degree in (0.0, 1.0, 2.5, -2.0)],
    regressor("RBF", 3.0, offset=10_000),  # where |x|^2 - 2xy + |y|^2 would lose every digit
)


def test_keys_of_every_length_are_told_apart():
    keys = ["a" * i + "b" + "a" * (length - i - 1) for length in range(26) for i in range(length)]
    others = ["a" * length for length in range(26)] + [key + "\0" for key in keys]
    case = ml(
        "LabelEncoder", [np.array(keys + others, object)], keys_strings=keys, values_int64s=range(len(keys))
    )
    [found] = run(*case.build())
    assert found.tolist() == [*range(len(keys))] + [-1] * len(others)


def test_zipped_rows_are_dicts_of_their_own():
    x = ramp(3, 2)
    [rows] = run(*ml("ZipMap", [x], classlabels_strings=["b", "a"]).build())
    rows[0].clear()
    assert rows[1:] == [{"b": first, "a": second} for first, second in x[1:].tolist()]
