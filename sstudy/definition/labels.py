"""The identity of a level: its label, in one canonical form."""

import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

Label = None | bool | int | float | str | tuple[Any, ...]

_LARGEST_EXACT_INTEGER = 2**53


def canonical(value: Any) -> Label:
    """Return the label of a plain value; raise TypeError for anything else.

    >>> canonical(1.0), canonical(0.1 + 0.2), canonical([True, "1"])
    (1, 0.3, (True, '1'))
    """
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if value is None or type(value) in (bool, str):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float) and not math.isnan(value):
        if not (value.is_integer() and abs(value) <= _LARGEST_EXACT_INTEGER):
            value = float(f"{value:.12g}")
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT_INTEGER else value
    if isinstance(value, list | tuple):
        return tuple(canonical(part) for part in value)
    raise TypeError(value)


def to_json(label: Label) -> str:
    if isinstance(label, tuple):
        return f"[{','.join(map(to_json, label))}]"
    if isinstance(label, float) and math.isinf(label):
        return f'{{"$float":"{label}"}}'
    return json.dumps(label)


def from_json(parsed: Any) -> Label:
    if isinstance(parsed, list):
        return tuple(map(from_json, parsed))
    return float(parsed["$float"]) if isinstance(parsed, dict) else parsed


def labels_of(key: str) -> dict[str, Label]:
    """Return the labels that a configuration's key spells out."""
    return {factor: from_json(label) for factor, label in json.loads(key).items()}


def describe(labels: Mapping[str, Label]) -> str:
    return ", ".join(f"{factor}={label!r}" for factor, label in labels.items()) or "(no factors)"
