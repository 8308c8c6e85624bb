"""An operator is known by its traits or its whole name, and a formula stands once."""

import re
from collections import Counter

import pytest

from bench.cache import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("*.h", "*.cpp")
    for path in (ROOT / "src").rglob(pattern)
}
OPERATORS = re.findall(r"^LISSOM_OPERATOR\((\w+)\)", (ROOT / "src/ops/operators.def").read_text(), re.M)
SEARCH = r"\.(?:r?find|starts_with|ends_with|contains|substr|compare)\("


def substring_tests(text):
    """The searches in an operator's name, and those in any text for a piece of such a name."""
    in_names = re.findall(rf"(?:(?:\.|->)type|op(?:\.|->)name)\)?{SEARCH}", text)
    pieces = re.findall(rf'(?:{SEARCH}|strstr\([^"]*)"([A-Z][a-z]\w+)"', text)
    return in_names + [piece for piece in pieces if any(piece in name for name in OPERATORS)]


def formulas(text):
    """The second strings of the entries in the tables of rewrites."""
    tables = re.findall(r"constexpr Rewrite \w+\[\] = \{(.*?)^\};", text, re.M | re.S)
    entries = (re.findall(r'\{"[^"]*",((?:\s*"[^"]*")+),', table) for table in tables)
    return ["".join(re.findall(r'"([^"]*)"', entry)) for table in entries for entry in table]


def test_no_operator_is_known_by_a_piece_of_its_name():
    assert {path: found for path, text in SOURCES.items() if (found := substring_tests(text))} == {}


@pytest.mark.parametrize(
    "fault",
    [
        "node.type.starts_with(prefix)",
        "std::string_view(node->type).ends_with(suffix)",
        'const std::string& op = node.type; op.find("Conv")',
        'std::strstr(name, "Linear")',
    ],
)
def test_the_check_notices_a_substring_test(fault):
    assert substring_tests(fault)


def test_each_function_is_spelt_out_once():
    found = [(path, formula) for path, text in SOURCES.items() for formula in formulas(text)]
    spelt = [
        (path, formula) for path, formula in found if re.search(r"\b(Erf|Sqrt|Tanh|Sigmoid|Exp)\(", formula)
    ]
    assert len(spelt) >= 12
    assert all(path.startswith("src/passes/canonicalize/") for path, _ in spelt), spelt
    assert Counter(formula for _, formula in spelt).most_common(1)[0][1] == 1
