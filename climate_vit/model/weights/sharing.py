"""A model file is passed on, so its card names files without their folders or credentials."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from climate_vit.privacy import file_name, without_credentials, without_folders

# The keys of the configuration, at any depth, whose values are known to be paths.
_PATH_KEYS = ("paths", "inputs", "init", "default_root_dir")
# The parts of a card in free text, or as the user typed them. No forecast depends on them.
_DESCRIPTIONS = ("caveat", "config", "training")


def shareable(card: Mapping[str, Any]) -> dict[str, Any]:
    """A card's JSON, cleaned. A plug-in's options keep their folders, since it needs them."""
    return {
        key: _cleaned(value, without_folders if key in _DESCRIPTIONS else without_credentials)
        for key, value in card.items()
    }


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        is_description = clean is without_folders
        return {
            key: _cleaned(each, file_name if is_description and key in _PATH_KEYS else clean)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_cleaned(each, clean) for each in value]
    return clean(os.fspath(value)) if isinstance(value, str | os.PathLike) else value
