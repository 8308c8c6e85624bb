"""How a tool tells of long work."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, task: str, done: int = 0, total: int | None = None, /) -> None:
        """Says what is being done now, and how far it has come if that is known."""


def silent(task: str, done: int = 0, total: int | None = None, /) -> None:
    """The default."""
