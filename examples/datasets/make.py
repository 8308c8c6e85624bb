"""Makes the models of lissom.datasets. Needs onnx and scikit-learn.

They have the input and output names of ONNX Runtime's examples. The classifier is trained here, on the
sepals' length and width in Anderson's and Fisher's iris data, so its numbers differ from that project's.
"""

from pathlib import Path

import onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

FOLDER = Path(__file__).resolve().parents[2] / "python" / "lissom" / "datasets"


def save(name: str, graph: str, imports: str = '"": 13') -> None:
    header = f'<ir_version: 7, opset_import: [{imports}], producer_name: "lissom">'
    model = onnx.parser.parse_model(f"{header} {name} {graph}")
    onnx.checker.check_model(model)
    onnx.save(model, FOLDER / f"{name}.onnx")


def iris_classifier() -> str:
    features, labels = load_iris(return_X_y=True)
    trained = LogisticRegression().fit(features[:, :2], labels)
    return f"""(float[N,2] float_input) => (int64[N] label, seq(map(int64, float[])) probabilities) {{
        label, scores = ai.onnx.ml.LinearClassifier<
            classlabels_ints = [0, 1, 2], post_transform = "SOFTMAX", multi_class = 1,
            coefficients = {trained.coef_.ravel().tolist()}, intercepts = {trained.intercept_.tolist()}
        >(float_input)
        probabilities = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(scores)
    }}"""


if __name__ == "__main__":
    save("mul_1", "(float[3,2] X) => (float[3,2] Y) <float[3,2] W = {1, 2, 3, 4, 5, 6}> { Y = Mul(X, W) }")
    save("sigmoid", "(float[3,4,5] x) => (float[3,4,5] y) { y = Sigmoid(x) }")
    save("logreg_iris", iris_classifier(), '"": 13, "ai.onnx.ml": 1')
