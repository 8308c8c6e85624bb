"""What the benchmarks' command lines share."""

import re
from collections.abc import Collection

import typer


def pick(text: str, known: Collection[str]) -> list[str]:
    """The names in the text, or all if it has none."""
    names = list(dict.fromkeys(re.findall(r"[^\s,]+", text)))
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(known)}")
    return names or list(known)
