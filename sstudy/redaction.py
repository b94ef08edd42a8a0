"""Keeps secrets out of the texts that a store holds."""

import os
import re
from collections.abc import Callable
from functools import lru_cache

_SECRET_NAME = re.compile(
    r"PASSW|SECRET|APIKEY|_PWD$|(^|_)(KEY|TOKEN|PASS|PAT|CREDENTIALS?)($|_)|^SSTUDY_DB$", re.I
)
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*:)[^\s{]*(?=@)|([?&]password=)[^\s&'\"{]+")
_SHORTEST_SECRET, _SHORTEST_OTHER = 4, 8


def redactor(*, of_every_variable: bool = False) -> Callable[[str], str]:
    """Return a function that hides passwords in URLs, and the values of environment variables.

    Source and messages keep those of ordinary variables, which are mostly paths and plain words.
    """
    names: dict[str, str] = {}
    for name, value in os.environ.items():
        is_secret = _SECRET_NAME.search(name) and (name != "SSTUDY_DB" or "://" in value)
        shortest = _SHORTEST_SECRET if is_secret and of_every_variable else _SHORTEST_OTHER
        if (is_secret or of_every_variable) and len(value) >= shortest:
            names |= dict.fromkeys([value, repr(value)[1:-1]], name)
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # A word that is a secret may also be a part of a harmless one.
    pattern = re.compile(rf"(?<![A-Za-z])(?:{values})(?![A-Za-z])") if names else None

    @lru_cache(maxsize=256)
    def redacted(text: str) -> str:
        text = pattern.sub(lambda found: f"${names[found[0]]}", text) if pattern else text
        return _PASSWORD_IN_URL.sub(r"\1\2***", text)

    return redacted
