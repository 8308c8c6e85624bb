"""Strings, regular expressions and n-grams."""

# ruff: noqa: RUF001 (letters that look alike are meant)
import math

import numpy as np

from differential.generators import generates

LETTERS = "aaabbAk  ,\n\t.1_-éÉßſ\u212aσςΣжの中한٣\u0301\u00a0😀"
LITERALS = r"a a b k é Σ 中 . . , \. \n \t \x41 \x{e9} \101 \_ \Qa.\E \Q\E { a{,2} a{01}"
CLASSES = r"\d \D \s \S \w \W [ab] [^a] [a-z] [^\n] [\d-a] []a] [a-] [[:alpha:]] [[:^space:]] [^[:word:]]"
CATEGORIES = r"[[:punct:]] [α-ω] [\x{2120}-\x{212f}] [^\PL] \pL \PL \pN \p{Lu} \p{Ll} \p{Mn} \pZ \pC \p{Any}"
SCRIPTS = r"\p{Han} \p{Latin} \P{Greek} \p{^Cyrillic} \p{Common} \p{Inherited} [\p{Hiragana}\p{Hangul}]"
ASSERTIONS_AND_FLAGS = r"^ $ \A \z \b (?i) (?s) (?m) (?-i) (?U)"
ATOMS = " ".join([LITERALS, CLASSES, CATEGORIES, SCRIPTS, ASSERTIONS_AND_FLAGS]).split()
REPEATS = ["*", "+", "+", "?", "{2}", "{0,2}", "{1,}", "*?", "+?", "{0}"]
GROUPS = ["(", "(?:", "(?i:", "(?s:", "(?ms-i:", "(?P<name>", "(?<other>"]
USUAL_PATTERNS = [".", r"\w+", r"\b\w\w+\b", "[a-zA-Z0-9_]+", r"\S+", r"\p{Han}|\pL+"]


def texts(d, shape, longest=8):
    letters = d.pick(LETTERS, LETTERS, "ab ,")
    words = ["".join(d.choices(letters, k=d.randint(0, longest))) for _ in range(math.prod(shape))]
    return np.array(words, object).reshape(shape)


def pattern(d, depth=2, atoms=ATOMS):
    if depth == 0:
        return d.choice(atoms) + (d.choice(REPEATS) if d.chance(0.4) else "")
    left, right = (pattern(d, d.randrange(depth), atoms) for _ in range(2))
    group = f"{d.choice(GROUPS)}{left})"
    return d.pick(left, left + right, f"{left}|{right}", group + d.choice(REPEATS), group + right)


@generates("RegexFullMatch")
def full_match(d):
    x = np.array([*LETTERS, *texts(d, [60], 3)], object) if d.chance(0.8) else texts(d, d.shape())
    return d.case([x], pattern=pattern(d, d.randint(0, 3), [*ATOMS, r"\C", r"\C", r"\B"]))


@generates("com.microsoft::Tokenizer")
def tokenizer(d):
    attributes = {"tokenexp": d.choice(USUAL_PATTERNS) if d.chance(0.4) else pattern(d)}
    if d.chance(0.4):
        separators = [d.pick(" ", ",", "", ".", r"\s+", pattern(d, 1)) for _ in range(d.randint(1, 3))]
        attributes = {"separators": separators} | (attributes if d.chance(0.1) else {})
    x = texts(d, d.shape(low=1, high=2))
    return d.case(
        [x], mark=d.flag(), mincharnum=d.pick(1, 1, 1, 2, 3), pad_value=d.pick("#", ""), **attributes
    )


@generates("StringConcat")
def concat(d):
    shape = d.shape()
    return d.case([texts(d, d.broadcastable(shape)) for _ in range(2)])


@generates("StringSplit")
def split(d):
    delimiter = d.pick(None, "", " ", ",", "ab", "é")
    return d.case([texts(d, d.shape())], delimiter=delimiter, maxsplit=d.pick(None, -1, 0, 1, 2))


@generates("StringNormalizer")
def normalizer(d):
    """ORT's default locale is seldom installed."""
    x = texts(d, d.pick([], [1]) + d.shape(1), 2)
    words = [d.pick(str, str.upper, str.lower)(word) for word in x.flat if d.chance(0.4)]
    return d.case(
        [x],
        case_change_action=d.pick("NONE", "LOWER", "UPPER"),
        is_case_sensitive=d.flag(),
        locale=d.pick("C", "C.UTF-8", "C.UTF-8"),
        stopwords=words or None,
    )


@generates("TfIdfVectorizer")
def tf_idf(d):
    pool, starts, longest = [], [], d.randint(1, 3)
    count = 0
    for length in range(1, longest + 1):
        starts.append(len(pool))
        grams = sorted({tuple(d.choices(range(3), k=length)) for _ in range(d.randint(length == longest, 4))})
        pool += [token for gram in grams for token in gram]
        count += len(grams)
    x = d.tensor(np.int64, d.pick([d.size()], [d.size(), d.size()], [2, 9]), 0, 3)
    if d.dtype("X").kind == "O":
        x, attributes = x.astype(str).astype(object), {"pool_strings": list(map(str, pool))}
    else:
        x, attributes = x.astype(d.dtype("X")), {"pool_int64s": pool}
    shortest = d.randint(1, longest)
    return d.case(
        [x],
        min_gram_length=shortest,
        max_gram_length=d.randint(shortest, longest),
        max_skip_count=d.pick(0, 0, 1, 5),
        mode=d.pick("TF", "IDF", "TFIDF"),
        ngram_counts=starts,
        ngram_indexes=d.pick(d.sample(range(count), count), d.choices(range(count + 2), k=count)),
        weights=d.pick(None, [d.randint(-8, 8) / 4 for _ in range(count)]),
        **attributes,
    )
