"""From a vector for each token to one for each row, without the padding."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lissom.workbench.batching.columns import RowError
from lissom.workbench.errors import InputError

Pooling: TypeAlias = Literal["mean", "first"]

NO_MASK = "none"
_INVERTED = "not:"
_USUAL_MASK = re.compile(r"((attention|attn|input)_?)?masks?(:\d+)?", re.IGNORECASE)
_LENGTHS = re.compile(r"(.*_)?(lens?|lengths?)(:\d+)?", re.IGNORECASE)
_ADVICE = f"give --mask NAME if 1 marks a token, --mask {_INVERTED}NAME if padding, or --mask {NO_MASK}"


class Mask(NamedTuple):
    """An input or a column: a flag for each token, or the number of tokens."""

    name: str
    inverted: bool = False


def find_mask(wanted: str | None, inputs: Sequence[str], columns: Sequence[str]) -> Mask | None:
    """A name such as `padding_mask` is no clue, as libraries differ on what its ones mean."""
    if wanted == NO_MASK:
        return None
    if wanted:
        name = wanted.removeprefix(_INVERTED)
        if name not in (*inputs, *columns):
            raise InputError(f"the mask '{name}' is neither an input nor a column")
        return Mask(name, name != wanted)
    for pattern, names in ((_USUAL_MASK, inputs), (_USUAL_MASK, columns), (_LENGTHS, inputs)):
        found = [name for name in names if pattern.fullmatch(name)]
        if "attention_mask" in found:
            return Mask("attention_mask")
        if len(found) > 1:
            raise InputError(f"any of {', '.join(found)} may mark the padding: {_ADVICE}")
        if found:
            return Mask(found[0])
    for name in inputs:
        if "mask" in name.lower():
            raise InputError(f"the input '{name}' may mark the padding: {_ADVICE}")
    return None


def real_tokens(mask: Mask, values: Any, shape: Sequence[int], feeds: Mapping[str, Any]) -> np.ndarray:
    """A flag for each token of an output whose shape starts with [rows, tokens]."""
    rows, tokens = shape[:2]
    values = np.asarray(values)
    if values.ndim == 1 and len(values) == rows and values.dtype.kind in "iu" and not mask.inverted:
        lengths = [np.shape(feed)[1:] for feed in feeds.values()]
        if not any(tokens in sizes for sizes in lengths) or (values > tokens).any():
            raise RowError(f"the lengths in '{mask.name}' do not count the output's {tokens} tokens")
        flags = np.arange(tokens) < values[:, None]
    else:
        if not np.isin(values, (0, 1)).all():
            raise RowError(f"the mask '{mask.name}' has values other than 0 and 1")
        flags = values.astype(bool) != mask.inverted
    if flags.all():
        return np.ones((rows, tokens), bool)
    if flags.size not in (rows * tokens, tokens) or tokens not in flags.shape:
        raise RowError(f"the mask '{mask.name}' has the shape {list(flags.shape)}, for {tokens} tokens")
    flags = np.broadcast_to(flags.reshape(-1, tokens), (rows, tokens))
    if not flags.any(1).all():
        raise RowError(f"the mask '{mask.name}' marks no token")
    return flags


def check_unpadded(pool: Pooling, tokens: int, name: str, rows: np.ndarray) -> None:
    """Without a mask, padding shows only in the model's first input: as zeros, or as one id repeated."""
    if rows.ndim < 2 or rows.shape[1] != tokens or tokens < 2 or rows.dtype.kind not in "iuf":
        return
    rows = rows.reshape(len(rows), tokens, -1)
    if rows.dtype.kind == "f":
        starts, ends = ~rows[:, 0].any(1), ~rows[:, -1].any(1)
    else:  # some vocabularies start a text with 0
        starts = (rows[:, 0] == rows[:, 1]).all(1)
        ends = (rows[:, -1] == rows[:, -2]).all(1) | ~rows[:, -1].any(1)
    if starts.any() or (pool == "mean" and ends.any()):
        raise RowError(f"'{name}' seems to be padded, and there is no mask: {_ADVICE}")


def pooled(tokens: np.ndarray, pool: Pooling, real: np.ndarray) -> np.ndarray:
    if pool == "first" and tokens.shape[1]:
        first: np.ndarray = tokens[np.arange(len(tokens)), real.argmax(1)]
        return first
    total: np.ndarray = tokens.sum(1, where=real[..., None])
    total /= np.maximum(real.sum(1, keepdims=True), 1)
    return total
