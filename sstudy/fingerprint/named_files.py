"""The files that a study's strings and paths name. Compiled code opens files unseen."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice

from sstudy.definition.design import Design
from sstudy.fingerprint.code import Code
from sstudy.fingerprint.syntax import digest_of

_MOST_FOLDERS, _MOST_IN_FOLDER = 20, 1000
_MOST_BYTES_BY_SUFFIX = 2**30
_FILE_NAME = re.compile(r"[^\n\0]{0,1000}\.[A-Za-z][A-Za-z0-9]{0,9}")


class NamedFiles:
    """A name may be joined to a folder, as in `DATA / "a.h5"` or `f"data/{name}.parquet"`."""

    def __init__(self, design: Design, code: Code, home: str) -> None:
        levels = (level.value for level in design.grid.levels if type(level.value) is str)
        uses = code.fingerprinter.uses()
        texts = {*levels, *(text for one in uses for text in [*one.texts, *one.held_texts])}
        held = {text for one in uses for text in one.held_paths}
        named = sorted(text for text in texts if text.strip("./") and "\0" not in text)
        folders = [*islice(filter(os.path.isdir, named), _MOST_FOLDERS)]
        folders += [*islice(filter(os.path.isdir, sorted(held)), _MOST_FOLDERS)]
        self.listings: dict[str, str] = {}
        """A digest of the names that match each pattern such as "*.csv"."""
        self.files: dict[str, None] = {}
        room = _MOST_BYTES_BY_SUFFIX
        for text in sorted(filter(_FILE_NAME.fullmatch, texts)):
            paths = [os.path.join(folder, text) for folder in ["", home, *folders]]
            self.files |= dict.fromkeys(map(os.path.normpath, filter(os.path.isfile, paths)))
            if "*" in text:
                matches = {os.path.basename(one) for path in paths for one in _matching(path)}
                self.listings[text] = digest_of(sorted(matches))
            elif text.rfind(".") == 0:
                for path in (one for folder in folders for one in _matching(f"{folder}/*{text}")):
                    room -= os.path.getsize(path)
                    self.files |= {os.path.normpath(path): None} if room >= 0 else {}


def _matching(pattern: str) -> Iterator[str]:
    folder, name = os.path.split(pattern)
    with suppress(OSError), os.scandir(folder or ".") as entries:
        for entry in islice(entries, _MOST_IN_FOLDER):
            if fnmatch(entry.name, name) and entry.is_file():
                yield os.path.join(folder, entry.name)
