"""Pipelines exported by skl2onnx, against scikit-learn itself and against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from support import assert_same, load

pytestmark = pytest.mark.filterwarnings("ignore")

X, CLASSES = datasets.make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)
X = X.astype(np.float32)
NAMES = np.array(["ant", "bee", "cat"])[CLASSES]
BINARY = np.where(CLASSES == 1, 7, 3)
AMOUNTS = X[:, 0] * X[:, 1] + X[:, 2]
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
TRAIN, TEST = slice(200), slice(200, None)


def check(estimator, x, y, types=None, feed=None, **options):
    estimator.fit(x[TRAIN], y[TRAIN])
    model = to_onnx(estimator, None if types else x[:1], initial_types=types, **options)
    feeds = {model.graph.input[0].name: x[TEST] if feed is None else feed}
    results = load(model).run(None, feeds)
    assert_same(load(model, rewrite=False).run(None, feeds), results, 1e-4, 1e-5)
    assert_same(results, onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds), 1e-4, 1e-4)
    if not is_classifier(estimator):
        np.testing.assert_allclose(results[0].ravel(), estimator.predict(x[TEST]).ravel(), 1e-4, 1e-4)
        return
    assert results[0].tolist() == estimator.predict(x[TEST]).tolist()
    if hasattr(estimator, "predict_proba"):
        shares = [[row[label] for label in estimator.classes_] for row in results[1]]
        np.testing.assert_allclose(shares, estimator.predict_proba(x[TEST]), 1e-4, 1e-4)


def named(estimator):
    return type(estimator[-1] if hasattr(estimator, "steps") else estimator).__name__


CLASSIFIERS = [
    make_pipeline(preprocessing.StandardScaler(), PCA(5), linear_model.LogisticRegression()),
    make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression()),
    svm.LinearSVC(),
    make_pipeline(preprocessing.Binarizer(), naive_bayes.BernoulliNB()),
    make_pipeline(preprocessing.RobustScaler(), svm.SVC(probability=True, random_state=0)),
    *(svm.SVC(kernel=kernel) for kernel in ("linear", "poly", "rbf", "sigmoid")),
    CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2),
    neighbors.KNeighborsClassifier(),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(21, random_state=0),
    ensemble.ExtraTreesClassifier(10, min_samples_leaf=3, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
]
REGRESSORS = [
    linear_model.Ridge(),
    svm.SVR(),
    svm.LinearSVR(random_state=0),
    svm.OneClassSVM(),
    neighbors.KNeighborsRegressor(),
    ensemble.RandomForestRegressor(10, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0),
]


@pytest.mark.parametrize("y", [NAMES, BINARY], ids=["names", "binary"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=named)
def test_classifier(estimator, y):
    check(estimator, X, y)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=named)
def test_regressor(estimator):
    check(estimator, X, AMOUNTS)


def test_float64_forest():
    """ONNX Runtime refuses the type that skl2onnx gives the output."""
    forest = ensemble.RandomForestRegressor(10, random_state=0).fit(X.astype(np.float64), AMOUNTS)
    x = X.astype(np.float64)
    [result] = load(to_onnx(forest, x[:1])).run(None, {"X": x})
    np.testing.assert_allclose(result.ravel(), forest.predict(x), 1e-5, 1e-6)


def test_missing_values():
    check(make_pipeline(SimpleImputer(), linear_model.LogisticRegression()), GAPS, CLASSES)


def test_categories():
    words = np.array(["red", "green", "blue", "grey"])[(X[:, :3] * 2).astype(int) % 4]
    words[-1, 0] = "unseen"
    encoders = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0, 1]), (preprocessing.OrdinalEncoder(), [2])
    )
    pipeline = make_pipeline(encoders, linear_model.LogisticRegression())
    check(pipeline, words, CLASSES, [("x", StringTensorType([None, 3]))])


def test_dictionaries():
    rows = [{f"f{i}": float(value) for i, value in enumerate(row) if value > 0} for row in X[:201]]
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    check(make_pipeline(DictVectorizer(), linear_model.Ridge()), rows, AMOUNTS, types, rows[-1])


@pytest.mark.parametrize(
    "vectorizer", [text.CountVectorizer(), text.TfidfVectorizer(ngram_range=(1, 2))], ids=named
)
def test_text(vectorizer):
    words = np.array(
        ["The", "quick", "brown", "fox,", "JUMPS", "over", "one", "lazy", "dog.", "Twice", "daily!"]
    )
    lines = np.array([" ".join(words[(row * 2).astype(int) % len(words)]) for row in X], object)
    pipeline = make_pipeline(vectorizer, linear_model.LogisticRegression())
    check(
        pipeline, lines, NAMES, [("x", StringTensorType([None]))], options={id(vectorizer): {"locale": "C"}}
    )
