"""Large arrays travel beside the pickle, in one file that all of a machine's workers map."""

import mmap
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np

_CHUNK_BYTES = 2**24


class Origin(NamedTuple):
    """The file behind a memory map."""

    path: str
    offset: int
    stamp: tuple[int, int]

    def is_here(self) -> bool:
        with suppress(OSError):
            return _stamp(self.path) == self.stamp
        return False


class Segment(NamedTuple):
    offset: int
    size: int
    origin: Origin | None


class Arrays:
    """Collects the buffers that a pickler leaves out."""

    def __init__(self, smallest: int = 2**16) -> None:
        self._smallest = smallest
        self.segments: list[Segment] = []
        self._buffers: list[memoryview] = []
        self._origins: dict[int, Origin] = {}

    def note_map(self, array: np.memmap) -> None:
        whole = array
        while isinstance(whole.base, np.memmap):
            whole = whole.base
        if array.filename and array.mode == "r":
            path, offset = str(array.filename), whole.offset + _address(array) - _address(whole)
            with suppress(OSError):
                self._origins[_address(array)] = Origin(path, offset, _stamp(path))

    def take(self, buffer: pickle.PickleBuffer) -> bool:
        """Return True to leave a buffer in the pickle."""
        raw = buffer.raw()
        if raw.nbytes < self._smallest:
            return True
        end = sum(self.segments[-1][:2]) if self.segments else 0
        origin = self._origins.get(_address(np.frombuffer(raw, np.uint8)))
        self.segments.append(Segment(end + -end % mmap.ALLOCATIONGRANULARITY, raw.nbytes, origin))
        self._buffers.append(raw)
        return False

    def chunks(self, wanted: Sequence[int]) -> Iterator[tuple[int, memoryview]]:
        """Yield the wanted segments in pieces, each with its place in the file."""
        for at in wanted:
            for start in range(0, self.segments[at].size, _CHUNK_BYTES):
                yield self.segments[at].offset + start, self._buffers[at][start:][:_CHUNK_BYTES]


def missing_here(segments: Sequence[Segment]) -> list[int]:
    return [at for at, (_, _, origin) in enumerate(segments) if not (origin and origin.is_here())]


def write_chunk(file: IO[bytes], offset: int, chunk: bytes | memoryview) -> None:
    file.seek(offset)
    file.write(chunk)
    file.flush()


def mapped(segments: Sequence[Segment], data: int) -> Iterator[memoryview]:
    """Yield the buffers. A worker that writes to one gets its own copy of those pages."""
    for offset, size, origin in segments:
        if origin and origin.is_here():
            yield np.memmap(origin.path, np.uint8, "r", origin.offset, size).data
        else:
            yield memoryview(mmap.mmap(data, size, access=mmap.ACCESS_COPY, offset=offset))


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
