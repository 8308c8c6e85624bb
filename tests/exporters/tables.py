"""A small data set, in the forms that estimators take."""

import numpy as np
from sklearn import datasets

X, CLASSES = datasets.make_classification(100, 5, n_informative=3, n_redundant=0, n_classes=3, random_state=0)
X = X.astype(np.float32)
NAMES = np.array(["cat", "ant", "bee"])[CLASSES]
BINARY = np.where(CLASSES == 1, 7, 3)
AMOUNTS = np.abs(X[:, 0] * X[:, 1] + 2 * X[:, 2]) + 0.5
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
COUNTS = (np.abs(X) * 2 % 4).astype(np.int64)
WORDS = np.array(["The", "quick", "x_1", "fox,", "JUMPS", "over\n", "a", "lazy", "dog.", "(it)", ""])
LINES = np.array([" ".join(WORDS[(row * 3).astype(int) % len(WORDS)]) for row in X], object)
TRAIN, TEST = slice(70), slice(70, None)
