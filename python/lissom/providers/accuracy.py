"""Whether a provider gives the CPU's answers, without which `auto` does not choose it."""

import functools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from lissom import _engine
from lissom.errors import Error
from lissom.values import OrtValue, content_of
from lissom.workbench import agreement
from lissom.workbench.agreement import Agreement

_USUAL_TOLERANCE = 1e-3  # admits other orders of summation and quicker functions, but not half precision
_HALF_TOLERANCE = 1e-2
_SPREADS = 3
_WIDEST_TOLERANCE = 0.05


class AccuracyCheck:
    """Without a `tolerance`, each output may be as far off as the model's own rounding explains.

    `as_spelt` loads the model without rewrites. That rounds in other places, and so shows how far that is.
    """

    def __init__(
        self,
        cpu: _engine.Session,
        as_spelt: Callable[[], _engine.Session],
        feeds: Mapping[str, Any],
        tolerance: float | None,
    ) -> None:
        self._as_spelt, self._tolerance = functools.cache(as_spelt), tolerance
        expected = cpu.run(None, feeds, None)
        declared = [fields[1] for fields in (*cpu.inputs(), *cpu.outputs())]
        self._usual = _HALF_TOLERANCE if any("float16" in kind for kind in declared) else _USUAL_TOLERANCE
        self._is_random = not all(found.within(0) for found in _measure(cpu, feeds, expected))
        self._cases = [(feeds, expected)]
        if varied := _varied(feeds):
            with suppress(Error):  # the model may need just those values
                self._cases.append(({**feeds, **varied}, cpu.run(None, {**feeds, **varied}, None)))

    def objection(self, session: _engine.Session) -> str:
        """Empty if there is none. Runs the session at least once."""
        for feeds, expected in self._cases:
            agreements = _measure(session, feeds, expected)
            if self._tolerance == math.inf:
                break
            if self._is_random:
                return "the model's answers are random, so they cannot be checked"
            for position, found in enumerate(agreements):
                if not self._admits(found, position, feeds, expected):
                    labels = f"{found.unequal} unequal elements" if found.unequal else ""
                    how = found.mismatch or labels or f"a relative error of {found.relative_error:.2g}"
                    return f"its output {position} differs from the CPU's: {how}"
        return ""

    def _admits(self, found: Agreement, position: int, feeds: Mapping[str, Any], expected: list[Any]) -> bool:
        if self._tolerance is not None:
            return found.within(self._tolerance)
        if found.within(self._usual) or not found.within(_WIDEST_TOLERANCE):
            return found.within(self._usual)
        spread = _measure(self._as_spelt(), feeds, expected)[position]
        return not spread.mismatch and found.within(_SPREADS * spread.relative_error)


def _measure(session: _engine.Session, feeds: Mapping[str, Any], expected: list[Any]) -> list[Agreement]:
    return agreement.measure_all([""] * len(expected), session.run(None, feeds, None), expected)


def _varied(feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Noisy stand-ins for the inputs that are all one float, on which even a wrong product may be right."""
    noise = np.random.default_rng(0)
    arrays = {name: content_of(feed) if isinstance(feed, OrtValue) else feed for name, feed in feeds.items()}
    return {
        name: (array + noise.random(array.shape, np.float32)).astype(array.dtype)
        for name, array in arrays.items()
        if isinstance(array, np.ndarray)
        and agreement.is_float(array)
        and array.size > 1
        and (array == array.flat[0]).all()
    }
