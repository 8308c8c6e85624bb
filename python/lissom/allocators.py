"""The environment's allocators."""

from typing import Any

from lissom.memory_info import OrtMemoryInfo


class OrtArenaCfg:
    """Changes nothing: Lissom sizes its arenas from a plan, and does not grow them by a policy."""

    def __init__(self, *settings: Any) -> None: ...


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None) -> None:
    """Changes nothing: all sessions share one allocator."""
