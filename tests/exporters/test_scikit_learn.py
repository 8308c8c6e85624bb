"""Each estimator in skl2onnx's registry, with each value of each option that its converter lists."""

import re

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx._supported_operators import sklearn_operator_name_map
from skl2onnx.common._registration import get_converter
from sklearn.base import is_classifier, is_regressor

from exporters.estimators import KINDS, fitted, inputs, targets
from exporters.judge import judge, whole
from exporters.tables import TEST, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore")

DEFAULTS = {"zipmap": True, "gemm": True, "div": "std", "optim": None}
# For the options that take any value.
EXAMPLES = {"tokenexp": [r"\w\w+"], "separators": [[r"\s", r"[.,()]"]], "locale": ["C"], "separator": ["#"]}
APART = {"DictVectorizer", "KernelCenterer"}  # in test_pipelines.py

# Regular expressions for the names of cases.
QUICK = "RandomForestClassifier|LogisticRegression-binary|SVC-|TfidfVectorizer|KNeighborsRegressor"
UNCONVERTED = [
    "(AdaBoost|Bagging|OneVsRest|Voting)Classifier-.*-nocl",
    "CalibratedClassifierCV-.*-nocl",
    "(ExtraTrees|RandomForest)Classifier-.*-raw_scores",
    "GaussianProcessClassifier-names",
    "GaussianProcessRegressor-.*-return_cov",
]
# The first that matches counts. `judge` says what they mean.
FAULTS = {
    "FeatureHasher-.*-separator|GaussianProcessClassifier": "both",  # operators that ORT lacks too
    "(GradientBoosting|MLP|Stacking)Classifier-names-nocl|OneVsOneClassifier-names-(?!nocl)": "both",
    "RadiusNeighborsClassifier-.*-(zipmap=columns|output_class_labels)": "both",
    "RadiusNeighbors": "ORT",  # it refuses the index -1
    "(GradientBoosting|MLP|MultiOutput|Stacking)Classifier-.*-nocl": "exporter",
    "(NuSVC|SVC|QuadraticDiscriminantAnalysis)-.*-nocl|(NuSVC|Pipeline)-.*-raw_scores": "exporter",
    "(LinearSVC|RidgeClassifier).*-(zipmap=columns|output_class_labels)": "exporter",
    "(LinearDiscriminantAnalysis|SVC)-binary-(?!raw_scores)|OneVsOneClassifier-binary": "exporter",
    "BayesianRidge-.*-return_std|TfidfVectorizer-.*-nan|TunedThresholdClassifierCV": "exporter",
}


def matches(patterns, name):
    return any(re.match(pattern, name) for pattern in patterns)


def option_sets(name):
    allowed = get_converter(sklearn_operator_name_map[KINDS[name]]).get_allowed_options()
    allowed = allowed if isinstance(allowed, dict) else {}
    base = {"locale": "C.UTF-8"} if "locale" in allowed else {}  # ORT's default is seldom installed
    yield "default", base
    base = base | ({"zipmap": False} if "zipmap" in allowed else {})
    for option, values in allowed.items():
        for value in values or EXAMPLES[option]:
            if value != DEFAULTS.get(option, False):
                yield f"{option}={value}" if values else option, base | {option: value}


def cases():
    for name in sorted(KINDS.keys() - APART):
        for target in targets(name):
            for label, options in option_sets(name):
                title = f"{name}-{target}-{label}"
                yield whole(title, name, target, options, quick=matches([QUICK], title), name=title)


def scores_of(estimator, x, raw):
    if hasattr(estimator, "predict_proba") and not (raw and hasattr(estimator, "decision_function")):
        return estimator.predict_proba(x)
    scores = estimator.decision_function(x)
    both = scores.ndim == 1 and (raw or not type(estimator).__name__.startswith(("LinearSVC", "Ridge")))
    return np.c_[-scores, scores] if both else scores


def classification(estimator, x, options):
    labels, scores = estimator.predict(x), scores_of(estimator, x, options.get("raw_scores"))
    if options.get("nocl") and labels.ndim == 1:
        labels = np.searchsorted(estimator.classes_, labels)
    outputs = [labels, *(scores.T if options.get("zipmap") == "columns" else [scores])]
    return outputs + [estimator.classes_] * bool(options.get("output_class_labels"))


def framework_outputs(name, estimator, x, options):
    if is_classifier(estimator):
        outputs = classification(estimator, x, options)
    elif name == "NearestNeighbors":
        outputs = list(estimator.kneighbors(x)[::-1])
    elif not hasattr(estimator, "predict") or name.startswith("RFE"):
        outputs = [estimator.transform(x)]
        if options.get("nan") and name.endswith(("Vectorizer", "TfidfTransformer")):
            outputs = [np.where(outputs[0].toarray(), outputs[0].toarray(), np.nan)]
    elif spread := {key: True for key in ("return_std", "return_cov") if options.get(key)}:
        outputs = list(estimator.predict(x, **spread))
    else:
        second = ["transform"] if name.endswith("KMeans") else ["predict_proba", "decision_function"]
        second *= not is_regressor(estimator)
        outputs = [
            getattr(estimator, method)(x) for method in ["predict", *second] if hasattr(estimator, method)
        ]
    if options.get("score_samples"):
        outputs.append(estimator.score_samples(x))
    if options.get("decision_path"):
        trees = getattr(estimator, "estimators_", [estimator])
        paths = [["".join(map(str, row)) for row in tree.decision_path(x).toarray()] for tree in trees]
        outputs.append(np.array(paths).T)
    if options.get("decision_leaf"):
        outputs.append(estimator.apply(x))
    return outputs


@pytest.mark.parametrize(("title", "name", "target", "options"), list(cases()))
def test_estimator(title, name, target, options):
    estimator, x = fitted(name, target), inputs(name)

    opsets = {"": 21, "ai.onnx.ml": 3} if name == "IsolationForest" else None

    def convert():
        return to_onnx(
            estimator, x[TRAIN], options={id(estimator): options} if options else None, target_opset=opsets
        )

    if matches(UNCONVERTED, title):
        with pytest.raises((RuntimeError, TypeError, ValueError, AttributeError, AssertionError)):
            convert()
        return
    fault = next((culprit for pattern, culprit in FAULTS.items() if matches([pattern], title)), None)
    judge(convert(), {"X": x[TEST]}, framework_outputs(name, estimator, x[TEST], options), fault)
