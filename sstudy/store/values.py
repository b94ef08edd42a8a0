"""A replication's outputs as JSON that any SQL browser reads, and that holds no code.

What JSON lacks is written as an object: {"$float": "nan"}, or for an array
{"$array": dtype, "shape": [...]} with its "values", or if it is large, their "base64".
"""

import base64
import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import orjson

from sstudy.columns import FRAME_COLUMNS
from sstudy.errors import OutputError

MAX_RESULT_BYTES = 64 * 2**20
_MAX_READABLE_ARRAY = 256
_MAX_DEPTH = 32
_STORABLE = "a number, a bool, a string, None, a list or an array of numbers or strings"
_DOUBLES = (float, np.float64)


class Encoder:
    """Turns what a study's function returned into text, or raises OutputError."""

    def __init__(self, factors: Collection[str], required: Collection[str] = ()) -> None:
        self._factors = factors
        self._required = required
        self._good_names: set[str] | None = None

    def __call__(self, returned: Any) -> str:
        outputs = returned if type(returned) is dict else _as_dict(returned)
        if outputs.keys() != self._good_names:
            self._check_names(outputs)
        encoded = {}
        for name, value in outputs.items():
            if type(value) in _DOUBLES and math.isfinite(value):
                encoded[name] = float(value)
            else:
                encoded[str(name)] = _Walk(name).encode(value, depth=0)
        try:
            text = orjson.dumps(encoded, option=orjson.OPT_NON_STR_KEYS)
        except TypeError as error:
            raise OutputError(f"The outputs cannot be stored: {error}.") from None
        if len(text) > 1.5 * MAX_RESULT_BYTES:
            raise _too_large("The result", len(text))
        return text.decode()

    def _check_names(self, outputs: Mapping[Any, Any]) -> None:
        for name in outputs:
            if not isinstance(name, str):
                raise OutputError(f"An output's name must be a string; got {name!r:.80}.")
            if name in self._factors or name in FRAME_COLUMNS:
                what = "a factor" if name in self._factors else "a column of every result"
                raise OutputError(f"The output {name!r} is named like {what}. Rename it.")
        for name in self._required:
            if name not in outputs:
                raise OutputError(f"`precision` names {name!r}; the outputs are {list(outputs)}.")
        self._good_names = set(outputs)


class _Walk:
    """Encodes one output, and stops as soon as it is too large."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._size = 0

    def encode(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.generic) and _is_storable(value.dtype):
            value = value.item()
        if value is None or type(value) is bool:
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"$float": str(float(value))}
        if isinstance(value, int):
            if not -(2**63) <= value < 2**64:
                raise self._refusal("an integer beyond 64 bits; return it as a float or a string")
            return int(value)
        if isinstance(value, str):
            self._grow(len(value))
            return str.__str__(value)
        if isinstance(value, list | tuple | range):
            if depth > _MAX_DEPTH:
                raise self._refusal(f"a list nested more than {_MAX_DEPTH} deep")
            self._grow(8 * len(value))
            return [self.encode(item, depth + 1) for item in value]
        if isinstance(value, np.ma.MaskedArray):
            raise self._refusal("a masked array, whose mask would be lost; use .filled(np.nan)")
        if hasattr(value, "detach"):
            value = value.detach().cpu()
        if hasattr(value, "__array__") and not hasattr(value, "columns"):
            return self._encode_array(np.asarray(value), depth)
        raise self._refusal(f"a {type(value).__name__}, but an output must be {_STORABLE}")

    def _encode_array(self, array: np.ndarray, depth: int) -> Any:
        if not _is_storable(array.dtype):
            raise self._refusal(f"of dtype {array.dtype}, but an output must be {_STORABLE}")
        if array.ndim == 0:
            return self.encode(array.item(), depth)
        self._grow(array.nbytes)
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        head = {"$array": array.dtype.str, "shape": array.shape}
        if array.size <= _MAX_READABLE_ARRAY:
            return head | {"values": self.encode(array.ravel().tolist(), depth)}
        return head | {"base64": base64.b64encode(array.tobytes()).decode()}

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_RESULT_BYTES:
            raise _too_large(f"The output {self._name!r}", self._size)

    def _refusal(self, what: str) -> OutputError:
        return OutputError(f"The output {self._name!r} cannot be stored: it is {what}.")


def decode_outputs(texts: list[str]) -> list[dict[str, Any]]:
    rows = orjson.loads(f"[{','.join(texts)}]")
    for text, row in zip(texts, rows, strict=True):
        if '{"$' in text:
            row.update({name: _decode(value) for name, value in row.items()})
    return rows


def _decode(value: Any) -> Any:
    if type(value) is list:
        return [_decode(item) for item in value]
    if type(value) is not dict:
        return value
    if "$float" in value:
        return float(value["$float"])
    dtype = np.dtype(value["$array"])
    if "values" in value:
        return np.array(_decode(value["values"]), dtype).reshape(value["shape"])
    raw = bytearray(base64.b64decode(value["base64"]))
    return np.frombuffer(raw, dtype).reshape(value["shape"])


def _is_storable(dtype: np.dtype) -> bool:
    return dtype.kind in "biuU" or (dtype.kind == "f" and dtype.itemsize <= 8)


def _as_dict(returned: Any) -> dict[Any, Any]:
    if isinstance(returned, Mapping):
        return dict(returned)
    if isinstance(returned, tuple) and hasattr(returned, "_asdict"):
        return returned._asdict()
    if dataclasses.is_dataclass(returned):
        return {field.name: getattr(returned, field.name) for field in dataclasses.fields(returned)}
    what = "None" if returned is None else f"a {type(returned).__name__}"
    raise OutputError(
        f"The function must return a dict of outputs, such as {{'pvalue': p}}; it returned {what}."
    )


def _too_large(what: str, size: int) -> OutputError:
    return OutputError(
        f"{what} takes {size / 2**20:,.0f} MiB or more; the limit for one replication is "
        f"{MAX_RESULT_BYTES // 2**20} MiB. Save it to a file, and return the file's name."
    )
