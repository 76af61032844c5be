"""Telling paths from `key=value` among positional arguments."""

import glob
import os
import re
from dataclasses import asdict
from typing import Any

from climate_vit.errors import InputError
from climate_vit.read_options import TABLES, ReadOptions

# A variable's name in a key may hold any character, as JRA-3Q's hold hyphens.
_TABLES = "|".join(f"data\\.{table}" for table in TABLES)
_KEY = re.compile(rf"\+{{0,2}}(?:(?:{_TABLES}|train\.weights)\.[^=]+|[A-Za-z_][\w.]*)=")


def split_keys(arguments: list[str]) -> tuple[list[str], list[str]]:
    """What exists on disk is a path, even if it holds `=`."""
    paths: list[str] = []
    keys: list[str] = []
    for argument in arguments:
        is_key = _KEY.match(argument) and not (os.path.exists(argument) or glob.glob(argument))
        (keys if is_key else paths).append(argument)
    return paths, keys


def split_with_inputs(
    arguments: list[str], inputs: list[str] | None
) -> tuple[list[str], list[str], list[str] | None]:
    """The paths, the keys, and the paths of --inputs. Keys may follow those too."""
    paths, keys = split_keys(arguments)
    input_paths, later_keys = split_keys(inputs or [])
    if inputs and not input_paths:
        raise InputError(f"--inputs names no file: {later_keys[0]} is a key. Put the files first.")
    return paths, [*keys, *later_keys], input_paths or None


def split_read_options(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The paths, and the `data.*` keys for reading as keyword arguments."""
    paths, keys = split_keys(arguments)
    given: dict[str, Any] = {}
    for key in keys:
        name, _, value = key.lstrip("+").partition("=")
        group, *place = name.split(".", 2)
        if group != "data" or not place:
            raise InputError(
                f"{key}: no such path exists, and this command takes only data.* keys for reading, "
                "such as data.region=europe."
            )
        if len(place) == 2 and place[0] in TABLES:
            given.setdefault(place[0], {})[place[1]] = value
        else:
            given[".".join(place)] = value
    read_options = asdict(ReadOptions.parse(given))
    return paths, {name: read_options[name] for name in given}
