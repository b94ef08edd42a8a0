"""The identity of a level: its label, in one canonical form."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sstudy.errors import StudyError, suggestion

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


def missed_zero(levels: Iterable[Any]) -> float | None:
    """Return the level that is zero but for rounding, as in `np.arange(-0.3, 0.31, 0.1)`.

    It has many digits, and evenly spaced neighbours. A tolerance of 1e-16 is no such level.
    """
    known = (x for x in levels if isinstance(x, int | float) and not isinstance(x, bool))
    tiny, *others = sorted({x for x in known if math.isfinite(x)} or {0}, key=abs)
    if len(others) < 2 or not 0 < abs(tiny) < 1e-13 * abs(others[-1]):
        return None
    is_even = abs(others[0]) > 1e6 * abs(tiny) and any(
        math.isclose(others[1], times * others[0], rel_tol=1e-6) for times in (-1, 2)
    )
    return tiny if is_even and float(f"{tiny:.6g}") != tiny else None


def spelling(wanted: Any, levels: Iterable[Any]) -> str | None:
    """Return the JSON of the label, among these levels, that a user means by `wanted`."""
    try:
        text = to_json(canonical(wanted))
    except TypeError:
        return None
    zero = missed_zero(levels) if text == "0" else None
    return text if zero is None else to_json(canonical(zero))


def is_chosen(
    configurations: Sequence[Mapping[str, Label]], where: Mapping[str, Any]
) -> list[bool]:
    """Mark those at a wanted level, at one of a list of levels, or at one that passes a test."""
    marks = [True] * len(configurations)
    factors = {factor for labels in configurations for factor in labels}
    for factor, choice in where.items():
        if factor not in factors:
            raise StudyError(f"The study has no factor {factor!r}.{suggestion(factor, factors)}")
        spelt = [to_json(labels.get(factor)) for labels in configurations]
        levels = {text: from_json(json.loads(text)) for text in dict.fromkeys(spelt)}
        if callable(choice):
            chosen = {text for text, level in levels.items() if choice(level)}
        else:
            chosen = set()
            is_several = isinstance(choice, Iterable) and not isinstance(choice, str | tuple)
            for wanted in choice if is_several else [choice]:
                if (found := spelling(wanted, levels.values())) not in levels:
                    raise StudyError(
                        f"{factor!r} has no level {wanted!r}, only {[*levels.values()]!r:.300}."
                    )
                chosen.add(str(found))
        marks = [mark and text in chosen for mark, text in zip(marks, spelt, strict=True)]
    if not any(marks):
        raise StudyError(f"No stored configuration matches {dict(where)!r}.")
    return marks
