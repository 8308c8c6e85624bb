"""What a tool raises when it is not given what it needs."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """An argument is wrong, a file cannot be read or written, or a package is missing."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Surrounds the imports of optional packages, and says how to get one that is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {error.name}: install it, or Lissom with the extra [{extra}]"
        ) from None
