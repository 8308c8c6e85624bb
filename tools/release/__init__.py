"""`make dist`: cross-builds the archives, wheels and jar, and checks them. See docs/deployment.md."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Run with `python -m`, this takes lissom.targets without the package's __init__. That would load a native
# engine, which a cross build neither has nor needs.
if sys.argv[0] == "-m" and "lissom" not in sys.modules:
    _package = importlib.machinery.ModuleSpec("lissom", None, is_package=True)
    _package.submodule_search_locations = [str(ROOT / "python" / "lissom")]
    sys.modules["lissom"] = importlib.util.module_from_spec(_package)
