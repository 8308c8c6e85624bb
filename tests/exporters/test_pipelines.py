"""scikit-learn's pipelines, and the parameters that change what skl2onnx writes."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, naive_bayes, neighbors, preprocessing, svm
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from exporters.judge import judge
from exporters.tables import AMOUNTS, BINARY, CLASSES, COUNTS, GAPS, NAMES, TEST, TRAIN, X

pytestmark = pytest.mark.filterwarnings("ignore")

LOGISTIC = linear_model.LogisticRegression()


def check(estimator, x, y, fault=None, options=None):
    estimator = clone(estimator).fit(x[TRAIN], y[TRAIN])
    model = to_onnx(estimator, x[:1], options=options)
    methods = ["predict" if hasattr(estimator, "predict") else "transform"]
    methods += ["predict_proba"] * is_classifier(estimator)
    judge(model, {"X": x[TEST]}, [getattr(estimator, method)(x[TEST]) for method in methods], fault)


def named(estimator):
    return "-".join(
        type(step).__name__ for step in (estimator if hasattr(estimator, "steps") else [estimator])
    )


CLASSIFIERS = [
    make_pipeline(preprocessing.StandardScaler(), PCA(3), LOGISTIC),
    make_pipeline(preprocessing.Normalizer("l1"), LOGISTIC),
    make_pipeline(preprocessing.Binarizer(), naive_bayes.BernoulliNB()),
    *(
        svm.SVC(kernel=kernel, probability=True, random_state=0)
        for kernel in ("linear", "poly", "rbf", "sigmoid")
    ),
    CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2),
    neighbors.KNeighborsClassifier(p=1),
    ensemble.ExtraTreesClassifier(10, min_samples_leaf=3, random_state=0),
]


@pytest.mark.parametrize("y", [NAMES, BINARY], ids=["names", "binary"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=named)
def test_classifier(estimator, y):
    check(estimator, X, y)


@pytest.mark.parametrize(
    ("estimator", "x", "fault"),
    [
        (make_pipeline(preprocessing.Normalizer("max"), LOGISTIC), X, "exporter"),
        (CalibratedClassifierCV(naive_bayes.GaussianNB(), method="isotonic", cv=2), X, "exporter"),
        (neighbors.KNeighborsClassifier(weights="distance"), X, "exporter"),
        (ensemble.RandomForestRegressor(5, random_state=0), GAPS, "exporter"),
        (ensemble.GradientBoostingClassifier(n_estimators=5, init="zero", random_state=0), X, "ORT"),
    ],
    ids=["largest", "isotonic", "distances", "missing values", "no base"],
)
def test_where_scikit_learn_and_onnx_runtime_part(estimator, x, fault):
    check(estimator, x, CLASSES, fault)


def test_float64_forest():
    """ONNX Runtime refuses the type that skl2onnx gives the output."""
    check(ensemble.RandomForestRegressor(10, random_state=0), X.astype(np.float64), AMOUNTS, "ORT")


def test_a_forest_of_one_class():
    check(ensemble.RandomForestClassifier(3, random_state=0), X, np.full(len(X), 7), "ORT")


def test_missing_values():
    check(make_pipeline(SimpleImputer(), LOGISTIC), GAPS, CLASSES)


def test_a_missing_label():
    x = np.float32([2, np.nan, 1])
    encoder = preprocessing.LabelEncoder().fit(x)
    judge(to_onnx(encoder, x), {"X": x}, [encoder.transform(x)], "ORT")


def test_categories():
    words = np.array(["red", "green", "blue", "grey"], object)[COUNTS[:, :3]]
    words[-1, 0] = "unseen"
    encoders = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0, 1]), (preprocessing.OrdinalEncoder(), [2])
    )
    check(make_pipeline(encoders, LOGISTIC), words, CLASSES)


def test_a_centred_kernel():
    check(preprocessing.KernelCenterer(), X @ X[TRAIN].T, CLASSES)


def test_dictionaries():
    rows = [{f"f{i}": float(value) for i, value in enumerate(row) if value > 0} for row in X]
    pipeline = make_pipeline(DictVectorizer(), linear_model.Ridge()).fit(rows, AMOUNTS)
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    judge(to_onnx(pipeline, initial_types=types), {"x": rows[-1]}, [pipeline.predict(rows[-1:])])


@pytest.mark.parametrize("kind", [text.CountVectorizer, text.TfidfVectorizer])
@pytest.mark.parametrize(
    "parameters",
    [
        {"ngram_range": (1, 2)},
        {"binary": True, "lowercase": False},
        {"stop_words": ["the", "over"]},
        {"analyzer": "char"},
        {"analyzer": "char", "ngram_range": (2, 3)},
    ],
    ids=str,
)
def test_text(kind, parameters):
    """RE2's words are of ASCII, so it needs another pattern than scikit-learn's."""
    words = ["Été", "the", "Over\nall", "中文", "ΩΜΈΓΑ", "dog.", "a", "x_1"]
    lines = np.array(["-".join(words[i] for i in row) for row in (X * 4).astype(int) % len(words)], object)
    options = {
        kind: {"locale": "C.UTF-8"} | ({} if "analyzer" in parameters else {"tokenexp": r"[\pL\pN_]{2,}"})
    }
    check(make_pipeline(kind(**parameters), LOGISTIC), lines, NAMES, options=options)
