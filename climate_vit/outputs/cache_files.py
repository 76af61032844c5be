"""Which files in the cache are ours. It may share its folders with a user's own files.

A model is known by its card, and a download from the Hub by the Hub's record of it. Raw arrays
cannot say who wrote them. They count only inside an entry that is named by our digest and has our
empty lock file beside it, and only if they are among the files that such an entry holds.
"""

import re
from pathlib import Path

from climate_vit.headers import json_in, model_metadata
from climate_vit.outputs import MODEL_FILE, PARTIAL_PREFIX

ORIGIN_FILE, DOWNLOAD_SUFFIX = "origin.json", ".download"
HUB_RECORDS = Path(".cache", "huggingface")

_DIGEST = "[0-9a-f]{24}"
_ARRAY = rf"fields\.f32|journal|times|revisions?|damaged|{_DIGEST}\.npz(\.lock)?"
_TEMPORARY = r"tmp\w{8}"  # these have no lock
# For each section: the names of its entries, and those of the files in an entry that is a folder.
_LAYOUTS = {
    "prepared": (_DIGEST, _ARRAY),
    "unpacked": (_DIGEST, r"\d+\.\w+"),
    "downloads": (rf"{_DIGEST}(\.[^.]+)?", ""),
    "grib-indexes": (rf"{_DIGEST}\.json", ""),
    "climatology": (f"{_DIGEST}|{_TEMPORARY}", r"\d+\.maps"),
    "models": (r"(hub|hf)%3A.+@.+", ""),
    "opendata": (r".+T\d\d\+\d+h", rf"index\.json|{_DIGEST}/(fields\.grib2|names\.json)"),
    "scratch": (f"{_DIGEST}|{_TEMPORARY}", _ARRAY),
}
SECTIONS = tuple(_LAYOUTS)


def is_ours(file: Path, section: Path) -> bool:
    """Whether climate-vit wrote this file, which lies at any depth in the folder of a section."""
    if file.is_symlink() or not file.is_file():
        return False
    if any(_is_stage(folder) for folder in file.parents if folder.is_relative_to(section)):
        return True
    entries, files = _LAYOUTS[section.name]
    name, *rest = file.relative_to(section).parts
    if not rest and name.endswith(".lock"):
        return _is_lock(file) and bool(re.fullmatch(entries, name.removesuffix(".lock")))
    if not re.fullmatch(entries, name):
        return False
    if section.name == "models":
        return _belongs_to_model(file, section / name)
    is_entry = _is_lock(section / f"{name}.lock") or bool(re.fullmatch(_TEMPORARY, name))
    return is_entry and bool(re.fullmatch(files, "/".join(rest)))


def _is_lock(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _is_stage(folder: Path) -> bool:
    """Where an entry was being written when its process was killed."""
    is_named_so = re.fullmatch(re.escape(PARTIAL_PREFIX) + "[0-9a-f]{12}", folder.name)
    return bool(is_named_so) and _is_lock(folder / ".lock")


def _belongs_to_model(file: Path, entry: Path) -> bool:
    if entry.name.endswith(DOWNLOAD_SUFFIX):
        record = entry / HUB_RECORDS / "download" / f"{file.relative_to(entry)}.metadata"
        return file.is_relative_to(entry / HUB_RECORDS) or record.is_file()
    origin = json_in(entry / ORIGIN_FILE)
    if not {"name", "repository", "commit", "licence"} <= origin.keys():
        return False
    if file == entry / MODEL_FILE:
        digest = model_metadata(file).get("sha256")
        return digest is not None and origin.get("sha256", digest) == digest
    return file == entry / ORIGIN_FILE
