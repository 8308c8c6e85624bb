"""An instance of each estimator that skl2onnx converts, with data that suit it."""

import functools

import numpy as np
from skl2onnx._supported_operators import sklearn_operator_name_map
from sklearn import linear_model, preprocessing, tree
from sklearn.base import clone, is_classifier

from exporters.tables import AMOUNTS, BINARY, COUNTS, GAPS, LINES, NAMES, TRAIN, X

KINDS = {kind.__name__: kind for kind in sklearn_operator_name_map if not kind.__name__.startswith("_")}

LOGISTIC, RIDGE, SCALER = (
    linear_model.LogisticRegression(),
    linear_model.Ridge(),
    preprocessing.StandardScaler(),
)
VOTERS = [("a", LOGISTIC), ("b", tree.DecisionTreeClassifier(max_depth=2, random_state=0))]
AVERAGED = [("a", RIDGE), ("b", tree.DecisionTreeRegressor(max_depth=2, random_state=0))]

# For all that take them.
SMALL = {"random_state": 0, "n_estimators": 5, "n_components": 2, "n_clusters": 3, "k": 2, "cv": 2}
PARAMETERS = {
    "BaggingClassifier": {"estimator": LOGISTIC},
    "CalibratedClassifierCV": {"estimator": LOGISTIC},
    "CastRegressor": {"estimator": RIDGE},
    "ColumnTransformer": {"transformers": [("a", SCALER, [0, 2]), ("b", "passthrough", [1])]},
    "FeatureHasher": {"n_features": 8, "input_type": "string"},
    "FeatureUnion": {"transformer_list": [("a", SCALER), ("b", preprocessing.Binarizer())]},
    "GridSearchCV": {"estimator": LOGISTIC, "param_grid": {"C": [1, 2]}},
    "HistGradientBoostingClassifier": {"max_iter": 4},
    "HistGradientBoostingRegressor": {"max_iter": 4},
    "KBinsDiscretizer": {"encode": "onehot-dense"},
    "LinearDiscriminantAnalysis": {"n_components": 1},
    "LocalOutlierFactor": {"novelty": True, "n_neighbors": 4},
    "MLPClassifier": {"hidden_layer_sizes": 8, "max_iter": 20},
    "MLPRegressor": {"hidden_layer_sizes": 8, "max_iter": 20},
    "MultiOutputClassifier": {"estimator": LOGISTIC},
    "MultiOutputRegressor": {"estimator": RIDGE},
    "NearestNeighbors": {"radius": None},
    "NuSVC": {"probability": True},
    "OneVsOneClassifier": {"estimator": LOGISTIC},
    "OneVsRestClassifier": {"estimator": LOGISTIC},
    "Pipeline": {"steps": [("a", SCALER), ("b", LOGISTIC)]},
    "QuantileTransformer": {"n_quantiles": 9},
    "RadiusNeighborsClassifier": {"radius": 4.0},
    "RadiusNeighborsRegressor": {"radius": 4.0},
    "RandomTreesEmbedding": {"sparse_output": False},
    "RFE": {"estimator": RIDGE},
    "RFECV": {"estimator": RIDGE},
    "SelectFromModel": {"estimator": RIDGE},
    "SGDClassifier": {"loss": "log_loss", "alpha": 0.1},
    "StackingClassifier": {"estimators": VOTERS},
    "StackingRegressor": {"estimators": AVERAGED},
    "TunedThresholdClassifierCV": {"estimator": LOGISTIC},
    "VotingClassifier": {"estimators": VOTERS, "voting": "soft", "flatten_transform": False},
    "VotingRegressor": {"estimators": AVERAGED},
}
INPUTS = {
    "BernoulliNB CategoricalNB ComplementNB MultinomialNB OneHotEncoder OrdinalEncoder TargetEncoder": COUNTS,
    "TfidfTransformer": COUNTS.astype(np.float32),
    "KNNImputer SimpleImputer HistGradientBoostingClassifier HistGradientBoostingRegressor": GAPS,
    "CountVectorizer TfidfVectorizer": LINES,
    "FeatureHasher": COUNTS.astype(str),
    "LabelBinarizer LabelEncoder": BINARY,
}
TARGETS = {
    "MultiOutputClassifier": np.c_[BINARY, COUNTS[:, 0]],
    "MultiOutputRegressor MultiTaskElasticNet MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV": np.c_[
        AMOUNTS, X[:, 0]
    ],
    "GenericUnivariateSelect NeighborhoodComponentsAnalysis TargetEncoder TunedThresholdClassifierCV": BINARY,
    "SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile": BINARY,
}


def look_up(table, name, default):
    return next((value for names, value in table.items() if name in names.split()), default)


@functools.cache
def unfitted(name):
    estimator = KINDS[name](**PARAMETERS.get(name, {}))
    keys = SMALL.keys() & estimator.get_params(False).keys() - PARAMETERS.get(name, {}).keys()
    return estimator.set_params(**{key: SMALL[key] for key in keys})


def inputs(name):
    return look_up(INPUTS, name, X)


def targets(name):
    """Two classes take other ways through most converters."""
    if (own := look_up(TARGETS, name, None)) is not None:
        return {"own": own}
    return {"names": NAMES, "binary": BINARY} if is_classifier(unfitted(name)) else {"amounts": AMOUNTS}


@functools.cache
def fitted(name, target):
    estimator, x = clone(unfitted(name)), inputs(name)[TRAIN]
    return estimator.fit(x) if name.startswith("Label") else estimator.fit(x, targets(name)[target][TRAIN])
