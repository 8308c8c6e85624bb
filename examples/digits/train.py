"""Trains digits.onnx. Needs the packages scikit-learn and onnx.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository): 1,797 images of 8 by 8 pixels, from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

GRAPH = """
<ir_version: 8, opset_import: ["": 17], producer_name: "examples/digits/train.py">
digits (float[batch, 8, 8] image) => (float[batch, 10] probabilities) <int64[2] flat = {-1, 64}> {
    pixels = Reshape(image, flat)
    sums = Gemm(pixels, w1, b1)
    hidden = Relu(sums)
    scores = Gemm(hidden, w2, b2)
    probabilities = Softmax(scores)
}
"""


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, test_size=0.2, random_state=0)
    network = MLPClassifier((16,), alpha=0.05, max_iter=2000, random_state=0).fit(train_x, train_y)

    model = onnx.parser.parse_model(GRAPH)
    for name, weights in zip(("w1", "w2", "b1", "b2"), network.coefs_ + network.intercepts_, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    outputs = ReferenceEvaluator(model).run(None, {"image": test_x.reshape(-1, 8, 8).astype(np.float32)})
    accuracy = np.mean(np.asarray(outputs)[0].argmax(1) == test_y)
    model.doc_string = (
        "Reads a digit from 8 by 8 pixels between 0 and 1. Trained on Optical Recognition of Handwritten "
        f"Digits (E. Alpaydin and C. Kaynak, UCI); right on {accuracy:.1%} of {len(test_y)} held-out images."
    )
    onnx.checker.check_model(model, full_check=True)
    partial = Path(__file__).with_name("partial.onnx")
    onnx.save(model, partial)
    partial.replace(partial.with_name("digits.onnx"))
    print(model.doc_string)


if __name__ == "__main__":
    main()
