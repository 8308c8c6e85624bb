"""Choosing a session's devices by the program's own function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from lissom import errors
from lissom.providers import OrtEpDevice, Request, get_ep_devices

Delegate: TypeAlias = Callable[
    [list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]
]

_MOST_DEVICES = 8


def requests_by(delegate: Delegate, metadata: Mapping[str, Any] | None) -> list[Request]:
    """One for each provider among the devices that the delegate picks for a model with this metadata."""
    described = _as_texts(metadata) if metadata else {}
    by_provider: dict[str, list[OrtEpDevice]] = {}
    offered = get_ep_devices()
    try:
        chosen = list(delegate(offered, described, {}, _MOST_DEVICES))
        for device in chosen:
            by_provider.setdefault(device.ep_name, []).append(device)
    except Exception as error:
        raise errors.error_of(errors.Fail, f"the selection delegate failed: {error!r}") from error
    if not 1 <= len(chosen) <= _MOST_DEVICES:
        problem = f"the selection delegate must choose 1 to {_MOST_DEVICES} devices, not {len(chosen)}"
        raise errors.error_of(errors.Fail, problem)
    return [Request.of(name, {}, devices) for name, devices in by_provider.items()]


def _as_texts(metadata: Mapping[str, Any]) -> dict[str, str]:
    return {
        **{key: metadata[key] for key in ("producer_name", "producer_version", "domain")},
        **{key: metadata[key] for key in ("graph_name", "graph_description")},
        "model_version": str(metadata["version"]),
        "doc_string": metadata["description"],
        **metadata["custom_metadata_map"],
    }
