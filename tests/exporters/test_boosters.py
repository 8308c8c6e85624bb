"""LightGBM and XGBoost through onnxmltools: each objective that it converts, and each of its options."""

import lightgbm
import numpy as np
import pytest
import xgboost
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType, Int64TensorType
from sklearn.base import clone, is_classifier

from exporters.judge import judge, whole
from exporters.tables import AMOUNTS, BINARY, CLASSES, COUNTS, GAPS, NAMES, TEST, TRAIN, X

pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "random_state": 0}
INPUTS = {"dense": X, "gaps": GAPS, "counts": COUNTS}
YES = (BINARY == 7).astype(int)


def light(kind, y, fault=None, fit=None, **parameters):
    return kind(**SMALL | {"min_child_samples": 4, "verbose": -1} | parameters), y, fit or {}, fault


def extreme(kind, y, fault=None, **parameters):
    return kind(**SMALL | parameters), y, {}, fault


LIGHT = {
    "binary": light(lightgbm.LGBMClassifier, BINARY),
    "names": light(lightgbm.LGBMClassifier, NAMES),
    "two of many": light(lightgbm.LGBMClassifier, YES, "ORT", objective="multiclass", num_class=2),
    "forest": light(
        lightgbm.LGBMClassifier, BINARY, "exporter", boosting_type="rf", subsample=0.7, subsample_freq=1
    ),
    "dart": light(lightgbm.LGBMClassifier, CLASSES, boosting_type="dart"),
    "no split": light(lightgbm.LGBMClassifier, BINARY, min_child_samples=99),
    "ranker": light(lightgbm.LGBMRanker, CLASSES, fit={"group": [35, 35]}),
} | {
    objective: light(lightgbm.LGBMRegressor, AMOUNTS, objective=objective)
    for objective in ["regression", "regression_l1", "quantile", "huber", "poisson", "gamma", "tweedie"]
}
EXTREME = {
    "binary": extreme(xgboost.XGBClassifier, YES),
    "hinge": extreme(xgboost.XGBClassifier, YES, objective="binary:hinge"),
    "softprob": extreme(xgboost.XGBClassifier, CLASSES),
    "softmax": extreme(xgboost.XGBClassifier, CLASSES, "exporter", objective="multi:softmax"),
    "two of many": extreme(xgboost.XGBClassifier, YES, "ORT", objective="multi:softprob", num_class=2),
    "base score": extreme(xgboost.XGBClassifier, YES, base_score=0.2),
    "no split": extreme(xgboost.XGBClassifier, 1 - YES, "exporter", min_child_weight=99, base_score=0.5),
    "forest": extreme(xgboost.XGBRFClassifier, YES),
    "forest of amounts": extreme(xgboost.XGBRFRegressor, AMOUNTS),
    "reg:logistic": extreme(xgboost.XGBRegressor, YES, "exporter", objective="reg:logistic"),
} | {
    objective: extreme(xgboost.XGBRegressor, AMOUNTS, objective=objective)
    for objective in ["reg:squarederror", "reg:absoluteerror", "count:poisson", "reg:gamma", "reg:tweedie"]
}
# `without_onnx_ml` is another exporter, Hummingbird.
LIGHT_OPTIONS = {
    "default": {},
    "no maps": {"zipmap": False},
    "split": {"split": 2},
    "old": {"target_opset": 9},
}
EXTREME_OPTIONS = {"default": {}, "old": {"target_opset": 9}}


def cases(estimators, option_sets):
    for name, entry in estimators.items():
        for form, label in [*((form, "default") for form in INPUTS), *(("gaps", key) for key in option_sets)]:
            quick = name in ("binary", "two of many") and form == "dense"
            yield whole(*entry, form, option_sets[label], quick=quick, name=f"{name}-{form}-{label}")


def check(convert, estimator, y, fit, fault, form, options):
    x = INPUTS[form]
    if not is_classifier(estimator):  # the output would be declared with the input's type
        x = x.astype(np.float32)
    estimator = clone(estimator).fit(x[TRAIN], y[TRAIN], **fit)
    declared = (Int64TensorType if x.dtype == np.int64 else FloatTensorType)([None, x.shape[1]])
    model = convert(estimator, initial_types=[("x", declared)], **options)
    methods = [estimator.predict, *([estimator.predict_proba] if is_classifier(estimator) else [])]
    expected = [method(x[TEST]) for method in methods]
    if expected[0].ndim == 2 and is_classifier(estimator):  # XGBoost's two of many, as indicators
        expected[0] = expected[0].argmax(1)
    judge(model, {"x": x[TEST]}, expected, fault)


PARAMETERS = ("estimator", "y", "fit", "fault", "form", "options")


@pytest.mark.parametrize(PARAMETERS, {case.id: case for case in cases(LIGHT, LIGHT_OPTIONS)}.values())
def test_lightgbm(estimator, y, fit, fault, form, options):
    if form == "counts":
        fit = fit | {"categorical_feature": [0, 2]}
        estimator = clone(estimator).set_params(min_data_per_group=2, cat_smooth=1, max_cat_to_onehot=1)
    check(convert_lightgbm, estimator, y, fit, fault, form, options)


@pytest.mark.parametrize(PARAMETERS, {case.id: case for case in cases(EXTREME, EXTREME_OPTIONS)}.values())
def test_xgboost(estimator, y, fit, fault, form, options):
    check(convert_xgboost, estimator, y, fit, fault, form, options)
