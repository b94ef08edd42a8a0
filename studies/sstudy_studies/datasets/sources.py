"""Find a data set's file: in the user's folder, or at its publisher."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch


class MissingData(Exception):
    """A data set is not at hand; the message says how to get it."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file of a data set.

    If the environment variable ``SSTUDY_DATA`` names a folder, the file is looked for there
    and nothing is downloaded. Otherwise it is downloaded once into the user's cache folder,
    or the one named by ``SSTUDY_CACHE``.

    Parameters
    ----------
    title
        What to call the data set in a message.
    path
        The file's place within either folder, such as ``"diamonds/diamonds.csv"``.
    url, checksum
        The publisher's address and the file's checksum, such as ``"sha256:9574..."``.
        Nothing is downloaded without both.
    alternatives
        Other paths accepted within ``SSTUDY_DATA``, tried in order after `path`.
    advice
        A sentence on getting the file by hand, where `url` does not say it all.
    """

    title: str
    path: str
    url: str | None = None
    checksum: str | None = None
    alternatives: tuple[str, ...] = ()
    advice: str = ""

    def find_local(self) -> Path | None:
        """Return the file in the ``SSTUDY_DATA`` folder, or None; never download."""
        folder = _data_folder()
        if folder is None:
            return None
        candidates = (folder / path for path in (self.path, *self.alternatives))
        return next((file for file in candidates if file.is_file()), None)

    def locate(self) -> Path:
        """Return the file, downloading it if need be, or raise `MissingData`."""
        if file := self.find_local():
            return file
        if folder := _data_folder():
            raise self._missing(f"is not in SSTUDY_DATA ({folder})")
        if self.url is None or self.checksum is None:
            raise self._missing("cannot be downloaded automatically")
        cache = Path(os.environ.get("SSTUDY_CACHE") or pooch.os_cache("sstudy")).expanduser()
        file = cache / self.path
        try:
            pooch.retrieve(self.url, self.checksum, fname=file.name, path=file.parent)
        except (OSError, ValueError) as error:  # pooch reports a wrong checksum as ValueError
            raise self._missing(f"could not be downloaded ({error})") from error
        return file

    def fingerprint(self) -> str:
        """Return the SHA-256 of the file that `locate` gives, for a study's fingerprint."""
        return file_checksum(self.locate())

    def _missing(self, cause: str) -> MissingData:
        steps = [f"The data set {self.title} {cause}."]
        if self.url:
            steps.append(f"Download {self.url}.")
        if self.advice:
            steps.append(self.advice)
        steps.append(f"Save it as {self.path} in a folder, and set SSTUDY_DATA to that folder.")
        if self.url and self.checksum and _data_folder():
            steps.append("With SSTUDY_DATA unset it is downloaded for you.")
        return MissingData(" ".join(steps))


def require_same_data(files: Sequence[Path], checksums: Sequence[str]) -> None:
    """Raise unless a worker's `files` are those that the runner found, and stores results under."""
    if [file_checksum(file) for file in files] != list(checksums):
        raise MissingData(
            f"This worker's {' and '.join(map(str, files))} is not the data that the run began "
            "with. Give every node the same files under SSTUDY_DATA."
        )


def file_checksum(file: Path, algorithm: str = "sha256") -> str:
    """Return ``"algorithm:digest"``, reading the file again only if it has changed."""
    status = file.stat()
    return _checksum(file.resolve(), algorithm, status.st_size, status.st_mtime_ns)


@functools.cache
def _checksum(file: Path, algorithm: str, size: int, modified: int) -> str:
    return f"{algorithm}:{pooch.file_hash(str(file), alg=algorithm)}"


def _data_folder() -> Path | None:
    folder = os.environ.get("SSTUDY_DATA")
    return Path(folder).expanduser() if folder else None
