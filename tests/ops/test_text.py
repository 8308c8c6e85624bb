# ruff: noqa: RUF001 (Greek letters are meant)
import random
import re
import sys
import unicodedata

import numpy as np
import pytest

from support import Case, assert_same, run, table
from support.oracles import run_onnxruntime


def texts(*shape):
    return np.full(shape, "", object)


test_concat = table(
    Case("StringConcat", [[["a"], ["é"]], ["", "b", "日本"]]),
    Case("StringConcat", ["a", "b"], expected="ab"),
    Case("StringConcat", [["a", "b"], ["a", "b", "c"]], error="broadcast"),
)

LINES = [[" a  b c", "x", "a,,b,"], ["é  日本", "  y", ",,"]]

test_split = table(
    [
        Case("StringSplit", [LINES], {"delimiter": delimiter} | limit, outputs=2)
        for delimiter in ("", ",", ",,", " ")
        for limit in ({}, {"maxsplit": 0}, {"maxsplit": 1})
    ],
    Case("StringSplit", [["a\tb c\u00a0"]], outputs=2, expected=[[["a\tb", "c\u00a0"]], [2]]),
    Case(
        "StringSplit",
        [[" a b c ", " "]],
        {"maxsplit": 1},
        outputs=2,
        expected=[[["a", "b c"], ["", ""]], [2, 0]],
    ),
    Case("StringSplit", [["", ","]], {"delimiter": ","}, outputs=2, expected=[texts(2, 2), [0, 2]]),
    Case("StringSplit", ["a b"], outputs=2, expected=[["a", "b"], 2]),
    Case("StringSplit", [texts(0, 2)], outputs=2, expected=[texts(0, 2, 0), np.zeros((0, 2), np.int64)]),
)

WORDS = ["Été", "THE", "Ωμέγας", "", "the", "straße"]

test_normalizer = table(
    Case(
        "StringNormalizer",
        [WORDS],
        {"case_change_action": "UPPER", "locale": "xx_YY"},
        expected=[["ÉTÉ", "THE", "ΩΜΈΓΑΣ", "", "THE", "STRAßE"]],
    ),
    Case(
        "StringNormalizer",
        [[WORDS]],
        {"case_change_action": "LOWER", "stopwords": ["The", "ΩΜΈΓΑς"]},
        expected=[[["été", "", "straße"]]],
    ),
    Case(
        "StringNormalizer",
        [WORDS[:2]],
        {"stopwords": ["the", "Été"], "is_case_sensitive": 1},
        expected=[["THE"]],
    ),
    Case(
        "StringNormalizer",
        [WORDS[:2]],
        {"case_change_action": "LOWER", "locale": "C"},
        expected=[["Été", "the"]],
    ),
    Case("StringNormalizer", [[["a"]]], {"stopwords": ["a"]}, expected=texts(1, 1)),
    Case("StringNormalizer", [[["a"], ["b"]]], error=r"\[C\] or \[1,C\]"),
    Case("StringNormalizer", [WORDS], {"case_change_action": "TITLE"}, error="case_change_action"),
)

# The characters of Unicode 3.2. Two of them got capitals after the version of the tables.
OLD = [
    c
    for c in map(chr, range(sys.maxunicode // 8))
    if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")
]


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_every_letter_changes_case_as_in_python(action, change):
    letters = [c for c in OLD if len(change(c)) == 1 and c not in "ƛɤ"]
    case = Case("StringNormalizer", [np.array(letters, object)], {"case_change_action": action})
    assert run(*case.build())[0].tolist() == list(map(change, letters))


@pytest.mark.parametrize(
    "text", [b"\xff", b"a\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\x80"]
)
def test_text_that_is_not_utf8_is_refused(text):
    model, feeds = Case("StringNormalizer", [["a"]], {"case_change_action": "LOWER"}).build()
    with pytest.raises(Exception, match="not UTF-8"):
        run(model, {name: np.array([text], object) for name in feeds})


def match(pattern, yes, no=()):
    return Case(
        "RegexFullMatch",
        [[*yes, *no]],
        {"pattern": pattern},
        expected=[[True] * len(yes) + [False] * len(no)],
    )


test_regex = table(
    match("", [""], ["a"]),
    match("a|ab|", ["a", "ab", ""], ["b"]),
    match("é.[α-ω]", ["é日β"], ["é\nβ", "e日β"]),
    match("(?s:.)(?i)kς[a-cÉ]", ["\n\u212aΣB", "xkσé"], ["xkσd"]),
    match("(?i:a)b(?i)c(?-i)d", ["AbCd"], ["aBcd", "abcD"]),
    match(r"\pL\p{Lu}\PL\p{^Nd}[\p{Nd}_]\p{Any}", ["日Ж1x٣\n"], ["日ж1x٣.", "日Ж11٣."]),
    match(r"[[:alpha:]][[:^digit:]][^\W\d][]-][\s]", ["a!_]\t", "zzz- "], ["a1_] ", "a!1] "]),
    match(r"\x41\x{65e5}\101\t\.\Qa.*\E+", ["A日A\t.a.**"], ["A日A\t.ab"]),
    match(r"(?P<n>a{2}){1,2}?b{2,}c{,2}", ["aabbc{,2}", "aaaabbbc{,2}"], ["aaabbc{,2}", "aabb"]),
    match(r"(?m)\Aa$\n^b\b.\B.\z", ["a\nb  "], ["a\nbb "]),
    match(
        r"\p{Han}\p{Hiragana}\P{Latin}[\p{Greek}\p{^Common}]",
        ["日の1é", "\U0002ebf0のжα"],
        ["のの1é", "日のaé", "日の11"],
    ),
    match(r"\p{Greek}|\p{Hangul}|\p{Kawi}", ["\u0377", "한", "\U00011f00"], ["\u0378", "\ud7fc", "\ue000"]),
    match(r"(?i)[\x{2120}-\x{212f}]\x{390}ßi", ["k\u1fd3ẞI", "Ωΐßi"], ["kΐßİ", "kΐßı"]),
    match(r"\C\C.|\C\C\C\C\Cé", ["é日", "abé", "é日é"], ["日", "aé", "日a"]),
    match("a{01}b(?i)*", ["a{01}bb", "a{01}"], ["ab"]),
    match("(a*)*(a|a?)+b", ["a" * 5000 + "b"], ["a" * 5000]),
    [
        Case("RegexFullMatch", [["a"]], {"pattern": pattern}, error=error)
        for pattern, error in [
            ("(a", "not closed"),
            ("a)", "closes no group"),
            ("[a", "not closed"),
            ("*a", "nothing to repeat"),
            ("a**", "nothing to repeat"),
            ("a{3,2}", "bounds"),
            ("a{1001}", "bounds"),
            ("[b-a]", "wrong order"),
            (r"(a)\1", "back-references"),
            ("(?=a)", "look-around"),
            ("a\\", "too early"),
            (r"\y", "no such escape"),
            (r"\p{Xx}", "categories"),
            ("[[:word2:]]", "no such class"),
            ("(" * 999, "too deeply"),
            ("((a{999}){999}){999}", "too large"),
        ]
    ],
)


@pytest.mark.parametrize("name", ["Han", "Latin", "Common", "Inherited", "Adlam", "Yi", "Lo", "C"])
def test_scripts_and_categories_are_those_of_onnx_runtime(name):
    codes = [*range(1, 0xD800, 3), *range(0xE000, 0x33000, 7)]
    case = Case(
        "RegexFullMatch", [np.array(list(map(chr, codes)), object)], {"pattern": rf"\p{{{name}}}"}, 20
    )
    model, feeds = case.build()
    model.ir_version = 10
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


def random_pattern(chance, depth):
    if depth == 0:
        return chance.choice(["a", "b", "é", ".", "[ab]", "[^a]", r"\w", "(?:)", "(?:^)", "(?:$)"])
    left, right = random_pattern(chance, depth - 1), random_pattern(chance, chance.randrange(depth))
    repeat = chance.choice(["*", "+", "?", "{2}", "{0,2}", "{2,}", "*?", "{0}"])
    return chance.choice([left + right, f"{left}|{right}", f"({left}){repeat}", f"(?:{left}){repeat}{right}"])


def test_random_patterns_match_as_in_python():
    chance = random.Random(0)
    words = ["".join(chance.choices("abé", k=length)) for length in range(6) for _ in range(8)]
    for _ in range(300):
        pattern = random_pattern(chance, 3)
        [found] = run(*Case("RegexFullMatch", [words], {"pattern": pattern}).build())
        assert found.tolist() == [bool(re.fullmatch(pattern, word, re.ASCII)) for word in words], pattern


def test_a_pattern_with_more_states_than_are_kept():
    """Its automaton fills, the matcher goes on without it, and long texts then pay for a new one."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abé", [9, 9, 1], k=chance.randrange(20, 400))) for _ in range(500)]
    words = [*words, "b" * 2_000_000, *words[:50]]
    [found] = run(*Case("RegexFullMatch", [words], {"pattern": ".*a.{24}"}).build())
    assert found.tolist() == [word[-25:-24] == "a" for word in words]


@pytest.mark.parametrize(
    "pattern", [r"\b\w+\b", r"\Bb+", r"(?m)^a+|b+$", r"\Aa|b\z", r"a+é|日", r"[^ ]+\n", "a*é", r"\pL\b"]
)
def test_an_automaton_finds_what_the_matcher_does(pattern):
    """A pattern that can read single bytes has none. Long failures make one give up a search."""
    chance = random.Random(0)
    words = ["".join(chance.choices("aabb_ \né日", k=30)) for _ in range(200)] + ["a" * 900 + " aé"]
    with_one, without = (run(*tokens(words, tokenexp=pattern + more).build()) for more in ("", r"|\z\C"))
    assert_same(with_one, without)


def tokens(text, expected=None, error=None, **attributes):
    attributes = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    return Case("Tokenizer", [text], attributes, domain="com.microsoft", expected=[expected], error=error)


test_tokenizer = table(
    tokens(["ab, c dé", ""], [["ab", "c", "d"], ["#"] * 3], tokenexp=r"\w+"),
    tokens([["a bc abc"]], [[["\2", "bc", "abc", "\3"]]], tokenexp="a|b|bc|abc", mincharnum=2, mark=1),
    tokens(["a;b  c.d", "é"], [["a", "b", "c", "d"], ["é", "#", "#", "#"]], separators=[" ", r"[;\.]"]),
    tokens(["日本", "a"], [["日", "本"], ["a", "#"]], separators=[""]),
    tokens(["a\né"], [["a", "\n", "é"]], tokenexp="."),
    tokens(["a\né"], [["a", "é"]], tokenexp="(.)"),
    tokens(["ab中文の"], [["ab", "中", "文"]], tokenexp=r"\p{Han}|[a-z]+"),
    tokens(["a b"], [["a", "b"]], separators=[" "], tokenexp="a"),
    tokens(["", " "], texts(2, 0), separators=[" "], mark=1),
    tokens(texts(0, 2), texts(0, 0), tokenexp="a"),
    tokens(["a"], error="separators or tokenexp"),
)

GRAMS = {
    "ngram_counts": [0, 3, 7],
    "ngram_indexes": [1, 0, 2, 4, 3, 5],
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
    "mode": "TF",
}
POOL = [1, 2, 3, 1, 2, 2, 3, 1, 2, 3]
NUMBERS = GRAMS | {"pool_int64s": POOL}
ROWS = np.array([[1, 2, 3, 1, 2, 9], [1, 9, 2, 2, 3, 3]])
WEIGHTS = {"weights": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]}

test_tf_idf = table(
    [
        Case("TfIdfVectorizer", [ROWS], NUMBERS | {"max_skip_count": skips, "min_gram_length": least})
        for skips in (0, 1, 9)
        for least in (1, 2, 3)
    ],
    [
        Case(
            "TfIdfVectorizer", [ROWS[0].astype(np.int32)], NUMBERS | {"mode": mode} | WEIGHTS, expected=[row]
        )
        for mode, row in [("IDF", [1.5, 0.5, 2.5, 4.5, 3.5, 5.5]), ("TFIDF", [3, 1, 2.5, 4.5, 7, 5.5])]
    ],
    Case("TfIdfVectorizer", [ROWS[0]], NUMBERS | {"mode": "TFIDF"}, expected=[[2.0, 2, 1, 1, 2, 1]]),
    Case("TfIdfVectorizer", [ROWS[0]], NUMBERS | {"mode": "IDF"}, expected=[[1.0] * 6]),
    Case("TfIdfVectorizer", [ROWS.astype(str)], GRAMS | {"pool_strings": list(map(str, POOL))}),
    Case("TfIdfVectorizer", [ROWS[:, :0]], NUMBERS, expected=np.zeros((2, 6), np.float32)),
    Case("TfIdfVectorizer", [["1"]], NUMBERS, error="pool holds int64"),
    Case("TfIdfVectorizer", [ROWS], NUMBERS | {"ngram_counts": [0, 3, 8]}, error="whole 2-grams"),
    Case("TfIdfVectorizer", [ROWS], NUMBERS | {"ngram_indexes": [0, 1]}, error="more n-grams"),
    Case("TfIdfVectorizer", [ROWS], NUMBERS | {"weights": [1.0]}, error="1 weights for 6"),
)
