"""The front ends that this folder's tests run through, and the model that most of them use."""

import functools
from pathlib import Path

import onnxruntime
import pytest

import lissom
import support
from ort.abi import INVALID_ARGUMENT, Api, Status, lissom_api
from ort.behaviour.c_package import c_package
from support import ramp

X, W = ramp(2, 3), ramp(3) + 1
ORACLE_LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.[0-9s]*"))

_PACKAGES = {
    "python": lambda: lissom,
    "c": lambda: c_package(lissom_api()),
    "oracle-python": lambda: onnxruntime,
    "oracle-c": lambda: c_package(Api(ORACLE_LIBRARY)),
}

with_oracle = pytest.mark.parametrize("ort", list(_PACKAGES), indirect=True)
"""Runs a test on ONNX Runtime's two front ends as well, which shows that it expects their behaviour."""
in_c_with_oracle = pytest.mark.parametrize("ort", ["c", "oracle-c"], indirect=True)
"""The same for what only the C ABI has. `ort.api` makes its calls."""


class FrontEnd:
    """A package with the interface of ONNX Runtime's, and shorthands."""

    def __init__(self, name):
        self.name, self._package = name, _PACKAGES[name]()

    def __getattr__(self, name):
        return getattr(self._package, name)

    def options(self, entries=None, **attributes):
        options = self.SessionOptions()
        for name, value in attributes.items():
            setattr(options, name, value)
        for entry in (entries or {}).items():
            options.add_session_config_entry(*entry)
        return options

    def load(self, graph=None, options=None):
        return self.InferenceSession((graph or scaling()).SerializeToString(), options)

    def value(self, array):
        """Shares the array's memory."""
        return self.OrtValue.ortvalue_from_numpy(array)

    def refuses(self, match, code=INVALID_ARGUMENT):
        """Lissom must give this message and code. The oracle has only to fail."""
        if self.name.startswith("oracle"):
            return pytest.raises(Exception, check=_comes_from_the_oracle)
        if self.name == "c":
            return pytest.raises(Status, match=match, check=lambda status: status.code == code)
        return pytest.raises(lissom.Error, match=f" : {code} : .*(?:{match})")


def _comes_from_the_oracle(error):
    return isinstance(error, Status | RuntimeError) or type(error).__module__.startswith("onnxruntime")


front_end = functools.cache(FrontEnd)


def model(text, **initializers):
    """In an opset that the oracle has."""
    return support.model(text, 21, **initializers)


def scaling():
    return model("(float[N,3] x) => (float[N,3] y, float[N,3] z) { y = Mul(x, w)  z = Neg(x) }", w=W)
