"""Writes src/ops/text/unicode_tables.inc from the Unicode Character Database.

    pip install unicodedataplus==15.1.0
    python tools/unicode_tables.py > src/ops/text/unicode_tables.inc

The version is that of the RE2 in ONNX Runtime. The cases of letters are Python's own.
"""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable

import unicodedataplus as unicodedata

CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1)]
CATEGORIES = sorted(set(map(unicodedata.category, CHARACTERS)))
SCRIPTS = sorted(set(map(unicodedata.script, CHARACTERS)) - {"Unknown"})


def simple_lower(character: str) -> str:
    return character.lower()[0]  # only the dotted capital I has more, and its simple form is the first


def simple_upper(character: str) -> str:
    return next((form for form in (character.upper(), character.title()) if len(form) == 1), character)


def case_runs(change: Callable[[str], str]) -> Iterable[str]:
    """Runs of every character, or of every other, that move by the same distance."""
    runs: list[list[int]] = []
    for code, character in enumerate(CHARACTERS):
        if not (distance := ord(change(character)) - code):
            continue
        first, span, step, moved = runs[-1] if runs else (0, 0, 0, 0)
        gap = code - first - span
        if moved == distance and (gap == step or (span == 0 and gap == 2)):
            runs[-1] = [first, code - first, gap, moved]
        else:
            runs.append([code, 0, 1, distance])
    return ("{" + ",".join(map(str, run)) + "}" for run in runs)


def category_runs() -> Iterable[str]:
    previous = ""
    for code, category in enumerate(map(unicodedata.category, CHARACTERS)):
        if category != previous:
            yield hex(code << 5 | CATEGORIES.index(category))
        previous = category


def script_runs() -> Iterable[str]:
    """Runs go on over the characters of no script, which their categories tell."""
    previous = ""
    for code, script in enumerate(map(unicodedata.script, CHARACTERS)):
        if script not in (previous, "Unknown"):
            yield hex(code << 8 | SCRIPTS.index(script))
            previous = script


def irregular_cases() -> Iterable[str]:
    """The sets of characters that fold alike, where the simple mappings lead to others or not to all."""
    sets = defaultdict(list)
    for character in CHARACTERS:
        sets[character.casefold()].append(character)
    for cases in sets.values():
        if any({case, simple_lower(case), simple_upper(case)} != set(cases) for case in cases):
            yield "{" + ",".join(hex(ord(case)) for case in (cases * 4)[:4]) + "}"


def words(declaration: str, items: Iterable[str]) -> str:
    lines = "\n".join(f'"{line} "' for line in textwrap.wrap(" ".join(items), 107))
    return f"constexpr {declaration} =\n{lines};"


def array(declaration: str, items: Iterable[str]) -> str:
    return f"constexpr {declaration}[] = {{\n{textwrap.fill(', '.join(items), 110)}\n}};"


if __name__ == "__main__":
    version = unicodedata.unidata_version
    print(
        f"// Made by tools/unicode_tables.py from the Unicode Character Database {version}, (c) Unicode, Inc."
    )
    print(f'constexpr std::string_view category_names = "{"".join(CATEGORIES)}";')
    print(array("CaseRun lower_runs", case_runs(simple_lower)))
    print(array("CaseRun upper_runs", case_runs(simple_upper)))
    print(array("std::array<char16_t, 4> irregular_cases", irregular_cases()))
    print(words("std::string_view script_names", SCRIPTS))
    print("// The first code point of each run, times 256, plus its script.")
    print(array("uint32_t script_runs", script_runs()))
    print("// The first code point of each run, times 32, plus its category.")
    print(array("uint32_t category_runs", category_runs()))
