"""The examples in the manual, and how each is checked."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from bench.cache import ROOT

PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_DATA = ("", "text", "json", "toml")  # what a program prints or reads


@dataclass(frozen=True)
class Treatment:
    """An entry of examples.toml, which explains the fields."""

    page: str = ""
    starts: str = ""
    given: str = ""
    model: str = ""
    marker: str = ""
    suite: str = ""
    quotes: str = ""
    reason: str = ""

    def applies(self, page, code):
        return self.page in ("", page) and bool(re.match(rf"(\w+=\S* )*{re.escape(self.starts)}", code))


@dataclass(frozen=True)
class Example:
    """A block of code, or one command of a shell's block."""

    place: str
    language: str
    code: str
    treatment: Treatment

    @property
    def runs(self):
        return not (self.treatment.suite or self.treatment.quotes or self.treatment.reason)


def _treatments():
    pages = tomllib.loads(Path(__file__).with_name("examples.toml").read_text())
    return [Treatment(page.strip("*"), **entry) for page, entries in pages.items() for entry in entries]


TREATMENTS = _treatments()


def examples(page):
    text = (ROOT / page).read_text()
    for block in _BLOCK.finditer(text):
        indent, language, body = block.groups()
        if language in _DATA:
            continue
        body = re.sub(f"(?m)^{indent}", "", body)
        pieces = re.finditer(r"(?m)^[^#\s](?:.*\\\n)*.*" if language == "sh" else r"(?s).+", body)
        for piece in pieces:
            line = text.count("\n", 0, block.start()) + body.count("\n", 0, piece.start()) + 2
            treatment = next((t for t in TREATMENTS if t.applies(page, piece[0])), Treatment())
            yield Example(f"{page}:{line}", language, piece[0], treatment)
