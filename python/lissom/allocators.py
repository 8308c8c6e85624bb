"""The allocator that sessions share if they have the entry session.use_env_allocators."""

import operator
from collections.abc import Mapping

from lissom import _engine
from lissom.enums import NamedInt
from lissom.errors import as_runtime_errors
from lissom.memory_info import OrtMemoryInfo
from lissom.providers import CPU_PROVIDER


class ArenaExtendStrategy(NamedInt):
    kNextPowerOfTwo = 0
    kSameAsRequested = 1


class OrtArenaCfg:
    """Only `max_mem` has an effect: Lissom sizes a run's memory from a plan, and not by a policy."""

    max_mem: int = 0
    """The most bytes that the sessions' runs hold together. 0 means no limit."""
    arena_extend_strategy: int = -1
    initial_chunk_size_bytes: int = -1
    max_dead_bytes_per_chunk: int = -1
    initial_growth_chunk_size_bytes: int = -1
    max_power_of_two_extend_bytes: int = -1

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        """From a dict, or from the first four settings in order."""
        names = list(OrtArenaCfg.__annotations__)
        match settings:
            case [Mapping() as named]:
                given = dict(named)
            case [_, _, _, _]:
                given = dict(zip(names, settings, strict=False))
            case _:
                raise TypeError("an OrtArenaCfg is made of a dict, or of four numbers")
        for name, value in given.items():
            if name not in names:
                raise RuntimeError(f"an arena has no setting '{name}': it has {', '.join(names)}")
            setattr(self, name, operator.index(value))


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None) -> None:
    """Reaches the sessions that are made afterwards."""
    create_and_register_allocator_v2(CPU_PROVIDER, memory_info, {}, arena_config)


def create_and_register_allocator_v2(
    provider: str,
    memory_info: OrtMemoryInfo,
    provider_options: Mapping[str, str],
    arena_config: OrtArenaCfg | None,
) -> None:
    """The same for any provider's memory."""
    settings = _engine.ArenaSettings()
    if arena_config:
        settings.set("max_mem", arena_config.max_mem)
    described = int(memory_info.allocator_type), memory_info.device_id, int(memory_info.mem_type)
    with as_runtime_errors():
        _engine.share_allocator(provider, memory_info.name, *described, settings)
