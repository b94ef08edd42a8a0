"""Digests of arrays and files, which copy neither and leave no memory map resident."""

import hashlib
import mmap
import os
from hashlib import blake2b
from typing import Any

import numpy as np
from xxhash import xxh3_128

_CHUNK_BYTES = 2**24
LARGEST_READ_FILE = 4 * 2**30


def array_digest(array: np.ndarray) -> str:
    """Return the digest of the elements in C order."""
    digest = blake2b()
    mapping: Any = array
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    is_file = isinstance(mapping, mmap.mmap) and getattr(array, "mode", "") == "r"
    if array.nbytes <= _CHUNK_BYTES:
        chunks: Any = [array]
    else:
        size = max(1, _CHUNK_BYTES // array.itemsize)
        chunks = np.nditer(array, ["external_loop", "buffered"], order="C", buffersize=size)
    for chunk in chunks:
        digest.update(np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data)
        if is_file:
            mapping.madvise(mmap.MADV_DONTNEED)
    return digest.hexdigest()


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def file_digest(path: str) -> str:
    """Past 4 GiB, a file's size and date stand in for its contents."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size > LARGEST_READ_FILE:
            return f"{status.st_size}-{status.st_mtime_ns}"
        return hashlib.file_digest(file, xxh3_128).hexdigest()
