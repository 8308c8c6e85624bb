"""Tools to see inside a model, to find what is slow or wrong, and to change it. See docs/tools.md.

Each is a function that returns a report, a dataclass of plain values, and prints nothing. A tool's
module is imported when it is first used, as some need packages that Lissom itself does not.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lissom.workbench.errors import InputError as InputError

if TYPE_CHECKING:
    from lissom.workbench.batching.job import batch as batch
    from lissom.workbench.comparison import compare as compare
    from lissom.workbench.divergence import diff as diff
    from lissom.workbench.explanation import explain as explain
    from lissom.workbench.fetching import fetch as fetch
    from lissom.workbench.inspection import inspect as inspect
    from lissom.workbench.machine import devices as devices
    from lissom.workbench.profiling.job import profile as profile
    from lissom.workbench.quantization.job import quantize as quantize
    from lissom.workbench.simplification import simplify as simplify

# The module of each tool. None has its function's name, which importing it would hide.
_TOOLS: dict[str, str] = {
    "batch": "batching.job",
    "compare": "comparison",
    "devices": "machine",
    "diff": "divergence",
    "explain": "explanation",
    "fetch": "fetching",
    "inspect": "inspection",
    "profile": "profiling.job",
    "quantize": "quantization.job",
    "simplify": "simplification",
}


def __getattr__(name: str) -> Any:
    if name not in _TOOLS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_TOOLS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_TOOLS]
