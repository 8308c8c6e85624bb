"""Where downloaded and generated files are kept."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("LISSOM_CACHE") or ROOT / ".cache").resolve()
