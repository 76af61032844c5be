"""Configuration keys as users give them, as `key=value` texts in Hydra's grammar."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import accumulate
from typing import Any

import numpy as np
from hydra.core.override_parser.types import Quote, QuotedString

from climate_vit.errors import InputError
from climate_vit.times import format_duration, parse_duration

Overrides = Sequence[str] | Mapping[str, Any]

CHANNEL_LISTS = ("data.variables", "data.forcings", "data.diagnostics", "data.input_variables")

_DEEPEST = 16  # brackets within brackets, or parts of a key
# Their values are taken as they stand.
_UNQUOTED = re.compile(r"model|task|init|(data\.(rename|units|accumulation)|train\.weights)\..*")


def as_texts(overrides: Overrides) -> list[str]:
    """From texts, or from a mapping whose keys may be dotted or nested."""
    if isinstance(overrides, str):
        overrides = overrides.split()
    texts = list(_flattened(overrides, "") if isinstance(overrides, Mapping) else overrides)
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"'{text}' is not of the form key=value, such as train.time=10min.")
        depths = accumulate((sign in "[{(") - (sign in "]})") for sign in value)
        if max(key.count("."), *depths, 0) > _DEEPEST:
            raise InputError(
                f"{key[:60]} is nested over {_DEEPEST} deep. Correct the key or value."
            )
    return texts


def quoted(text: str) -> str:
    """So that Hydra reads it as this very text."""
    return QuotedString(without_interpolation(text), Quote.single).with_quotes()


def without_interpolation(text: str) -> str:
    return text.replace("${", "\\${")


def _flattened(keys: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for name, value in keys.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key.count(".") <= _DEEPEST:
            yield from _flattened(value, f"{key}.")
        elif _UNQUOTED.fullmatch(key) and value is not None:
            yield f"{key}={value}"
        else:
            yield f"{key}={_spelt(key, value)}"


def _spelt(key: str, value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, timedelta | np.timedelta64):
        return format_duration(parse_duration(value, key))
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{_spelt(key, each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ",".join(_spelt(key, each) for each in value) + "]"
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    # A list of channels is escaped later, like one that was typed.
    return QuotedString(text, Quote.single).with_quotes() if key in CHANNEL_LISTS else quoted(text)
