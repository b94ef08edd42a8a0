"""Write a file whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sstudy.errors import SstudyError, StudyError

PathLike = str | os.PathLike[str]


def suffix_of(path: PathLike, allowed: Collection[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise StudyError(f"The file's name must end in {' or '.join(allowed)}; got '{path}'.")
    return suffix


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    scratch = target.parent / f".sstudy-{uuid.uuid4().hex}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SstudyError(f"Cannot write '{path}': {error.strerror or error}.") from error


def write_text(path: PathLike, text: str) -> Path:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    return Path(path)
