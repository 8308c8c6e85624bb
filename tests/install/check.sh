#!/usr/bin/env bash
# Installs Lissom in each way that the README gives, and uses it from another folder: make test-install.
set -euo pipefail
checkout=$PWD
minilm=$(python -m bench.corpus minilm-16)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python -c "
import sys, numpy as np
from bench.corpus import CASES
from bench.engines import load_reference
case = CASES['minilm-16']
np.save(sys.argv[1], load_reference(case.model)(case.feeds())[0])" "$work/expected.npy"
cd "$work"
unset PYTHONPATH

echo "== cmake --install, find_package(lissom)"
cmake --install "$checkout/build/dev" --prefix prefix >/dev/null
cmake -S "$checkout/examples/cpp" -B example -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build example
example/classify "$checkout/examples/digits/digits.onnx" | grep -E '^1: (0\.9|1$)'
prefix/bin/lissom-run "$checkout/examples/digits/digits.onnx" --runs 1
test -f prefix/lib*/lissom/libonnxruntime.so -a -f prefix/include/lissom/ort_api.def

for source in "$checkout" "git+file://$checkout"; do
  echo "== pip install $source"
  python -m venv --clear environment
  environment/bin/pip install --quiet --disable-pip-version-check --no-cache-dir "$source"
  environment/bin/lissom run "$minilm/model.onnx" "$minilm/feeds.npz" --output outputs.npz
  test -f "$(environment/bin/lissom lib)"
  XDG_CACHE_HOME=$work environment/bin/lissom exec --verbose -- environment/bin/python -c "
import ctypes, onnxruntime
ctypes.CDLL('/nowhere/libonnxruntime.so').OrtGetApiBase
onnxruntime.InferenceSession(onnxruntime.datasets.get_example('mul_1.onnx'))" 2>&1 | grep 'loaded /'
  printf '%s\n' 'onnxruntime<1.32' onnx > requirements.txt
  environment/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
  environment/bin/pip install --quiet --disable-pip-version-check "$(environment/bin/lissom shim wheels)"
  environment/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
  environment/bin/pip check
  environment/bin/python -c "
import lissom, onnxruntime.quantization
assert onnxruntime.OrtValue is lissom.OrtValue"
  environment/bin/python -c "
import pathlib, sys, numpy as np, lissom
package = pathlib.Path(lissom.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / 'py.typed').exists() and (package / '_engine.pyi').exists()
actual, expected = np.load('outputs.npz')['last_hidden_state'], np.load('expected.npy')
assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)"
done
echo "3 passed, 0 failed"
