"""Which files climate-vit wrote, as their contents prove it.

A folder of tables and pictures has a manifest of digests. A forecast, a model and a benchmark's
results describe themselves. Whatever cannot be read, and every link, is the user's.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from climate_vit.headers import json_in, model_metadata, netcdf_header
from climate_vit.migrations import FORMAT_VERSIONS, output_folders
from climate_vit.migrations.forecasts import marks_of_our_writer
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.outputs.grib_provenance import is_as_written

MANIFEST = ".climate-vit.json"

_MEMBER_FILE = re.compile(r"\d{4}-\d\d-\d\dT\d+(-member\d+)?\.nc")
_ZARR_PART = re.compile(r"\.z(group|attrs|metadata)|[^/]+/(\.zarray|\.zattrs|\d+(\.\d+)*)")


def write_manifest(folder: Path, command: str) -> None:
    digests = {path.relative_to(folder).as_posix(): _digest(path) for path in contents(folder)}
    manifest = {
        FORMAT_ATTRIBUTE: FORMAT_VERSIONS["manifest"],
        "command": command,
        "sha256": digests,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def first_foreign(path: Path, command: str) -> Path | None:
    """`path`, or the first thing in it, that is not known to be as `command` wrote it."""
    if not path.is_dir():
        return None if path.is_file() and _author(path) == command else path
    found = [each for each in contents(path) if not is_finder_scrap(each)]
    files = [each for each in found if each.is_file() and not each.is_symlink()]
    own = set(_own_files(path, files, command))
    return next((each for each in found if each not in own), None)


def contents(folder: Path) -> Iterator[Path]:
    """Its files, links, and empty or unreadable folders, at any depth. Links are not followed."""
    for path in sorted(folder.iterdir()):
        can_enter = path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK)
        if can_enter and any(path.iterdir()):
            yield from contents(path)
        else:
            yield path


def is_finder_scrap(path: Path) -> bool:
    """Whether this is the file that macOS's Finder leaves in each folder that it shows."""
    return path.name == ".DS_Store" and path.is_file() and path.read_bytes()[4:8] in (b"", b"Bud1")


def _own_files(folder: Path, files: list[Path], command: str) -> Iterator[Path]:
    if folder / MANIFEST in files:
        yield from _in_manifest(folder, files, command)
    elif command == "rollout" and folder / ".zgroup" in files:
        yield from _in_forecast_store(folder, files)
    elif command == "rollout":
        # Forecasts that were gathered in one folder, one command each, are not one output.
        members = [f for f in files if f.parent == folder and _MEMBER_FILE.fullmatch(f.name)]
        yield from (file for file in members if _author(file) == command)
    else:
        yield from output_folders.own_files(folder, files, command)
        if command == "demo" and (forecast := folder / "forecast.nc") in files:
            yield from [forecast] if _author(forecast) == "rollout" else []


def _in_manifest(folder: Path, files: list[Path], command: str) -> Iterator[Path]:
    manifest = json_in(folder / MANIFEST)
    digests = manifest.get("sha256")
    if FORMAT_ATTRIBUTE not in manifest or not isinstance(digests, dict):
        return
    yield folder / MANIFEST
    if manifest.get("command") == command:
        for file in files:
            name = file.relative_to(folder).as_posix()
            if name in digests and digests[name] == _digest(file):
                yield file


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_forecast_store(store: Path, files: list[Path]) -> Iterator[Path]:
    attributes = json_in(store / ".zattrs")
    if not _is_forecast(attributes, ()):
        return
    arrays = {
        array
        for array in store.iterdir()
        if json_in(array / ".zattrs").get("_ARRAY_DIMENSIONS") == [array.name]
        or _is_own_variable(array.name, attributes)
    }
    for file in files:
        is_part = _ZARR_PART.fullmatch(file.relative_to(store).as_posix())
        if is_part and (file.parent == store or file.parent in arrays):
            yield file


def _author(file: Path) -> str | None:
    """The command whose output is that single file."""
    if _is_forecast(*netcdf_header(file)) or is_as_written(file):
        return "rollout"
    if model_metadata(file):
        return "import"
    results = json_in(file)
    is_benchmark = {"hardware", "workload", "models"} <= results.keys()
    return "benchmark" if is_benchmark and "climate-vit" in str(results.get("versions")) else None


def _is_forecast(attributes: Mapping[str, Any], variables: Collection[str]) -> bool:
    """Whether a file is a forecast as we wrote it, and not a user's copy with the same attributes.

    cdo and NCO add a line to `history`. xarray writes `coordinates` anew, without our mark.
    """
    if not {FORMAT_ATTRIBUTE, "climate_vit_channels"} <= attributes.keys():
        return False
    if "history" in attributes:
        is_our_history = re.fullmatch("Written by climate-vit .*", str(attributes["history"]))
        listed = str(attributes.get("coordinates", "")).split()
        marks = marks_of_our_writer(attributes[FORMAT_ATTRIBUTE])
        if not is_our_history or marks.isdisjoint(listed):
            return False
    return all(_is_own_variable(name, attributes) for name in variables)


def _is_own_variable(name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a non-axis variable is one of the forecast's channels or coordinates."""
    coordinates = ["valid_time", *str(attributes.get("coordinates", "")).split()]
    # The list of channels is JSON, and a variable's name is the beginning of a channel's.
    beginning = json.dumps(name.removeprefix("mask_")).removesuffix('"')
    return name in coordinates or beginning in str(attributes["climate_vit_channels"])
