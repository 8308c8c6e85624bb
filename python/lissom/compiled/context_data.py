"""What a provider has compiled, on its way to or from a function of the caller's."""

from collections.abc import Callable
from typing import Any


class OrtEpContextData:
    """The bytes that a write function is to keep. They can be read only while it runs."""

    def __init__(self, content: memoryview) -> None:
        self._content: memoryview | None = content

    @property
    def size(self) -> int:
        return len(self._valid())

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        content = self._valid()
        end = len(content) if length is None else offset + length
        _check_range(offset, end, len(content))
        return bytes(content[offset:end])

    def _valid(self) -> memoryview:
        if self._content is None:
            raise RuntimeError("the context's data is valid only while the write function runs")
        return self._content


class OrtEpContextDataBuffer:
    """Where a read function puts the bytes: it calls allocate() once, and then write()."""

    max_size: int

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size
        self._content: bytearray | None = None
        self._is_open = True

    @property
    def is_allocated(self) -> bool:
        self._check_open()
        return self._content is not None

    @property
    def size(self) -> int:
        self._check_open()
        return len(self._content or b"")

    def allocate(self, size: int) -> None:
        if self.is_allocated:
            raise RuntimeError("the buffer is allocated already")
        if not 0 <= size <= self.max_size:
            raise ValueError(f"{size} bytes exceed the maximum of {self.max_size}")
        self._content = bytearray(size)

    def write(self, data: Any, offset: int = 0) -> None:
        self._check_open()
        if self._content is None:
            raise RuntimeError("call allocate() before write()")
        chunk = memoryview(data).cast("B")
        _check_range(offset, offset + len(chunk), len(self._content))
        self._content[offset : offset + len(chunk)] = chunk

    def _check_open(self) -> None:
        if not self._is_open:
            raise RuntimeError("the buffer is valid only while the read function runs")


ReadFunction = Callable[[str, OrtEpContextDataBuffer], object]
WriteFunction = Callable[[str, OrtEpContextData], object]


def engine_reader(read: ReadFunction, max_size: int) -> Callable[[str], bytearray]:
    if max_size <= 0:
        raise ValueError(f"max_data_size must be positive, not {max_size}")

    def read_context(name: str) -> bytearray:
        buffer = OrtEpContextDataBuffer(max_size)
        try:
            read(name, buffer)
        finally:
            buffer._is_open = False
        if buffer._content is None:
            raise RuntimeError("the read function must call allocate()")
        return buffer._content

    return read_context


def engine_writer(write: WriteFunction) -> Callable[[str, memoryview], None]:
    def write_context(name: str, content: memoryview) -> None:
        data = OrtEpContextData(content)
        try:
            write(name, data)
        finally:
            data._content = None
            content.release()

    return write_context


def _check_range(start: int, end: int, size: int) -> None:
    if not 0 <= start <= end <= size:
        raise ValueError(f"the range from {start} to {end} exceeds the {size} bytes that there are")
