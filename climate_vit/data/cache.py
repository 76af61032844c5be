"""Where prepared arrays, downloads and whatever else can be made again are kept."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from climate_vit.errors import InputError, listing
from climate_vit.outputs import writing

VARIABLE = "CLIMATE_VIT_CACHE"
SECTIONS = (
    *("prepared", "unpacked", "downloads", "grib-indexes", "climatology", "models", "opendata"),
    "scratch",
)
MOVE_ADVICE = f"Empty the cache with `climate-vit cache --clear`, or move it by setting {VARIABLE}."


def root() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("climate-vit")).expanduser()


def section(name: str) -> Path:
    folder = root() / name
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def key(*parts: object) -> str:
    digests = [hashlib.sha256(part).digest() if isinstance(part, bytes) else part for part in parts]
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:24]


@contextmanager
def entry(name: str, identity: str) -> Iterator[Path]:
    """The path of an entry, held against other processes that would make it at the same time."""
    path = section(name) / identity
    with writing(path), FileLock(f"{path}.lock"):
        yield path


def sizes() -> dict[str, int]:
    """Bytes in each section."""
    return {
        name: sum(file.stat().st_size for file in (root() / name).rglob("*") if file.is_file())
        for name in SECTIONS
    }


def clear(names: Sequence[str] = SECTIONS) -> None:
    """Only our own sections go: the cache may have been pointed at a folder with other files."""
    if unknown := [name for name in names if name not in SECTIONS]:
        raise InputError(
            f"--clear: there is no section {unknown[0]}. Choose from {listing(SECTIONS)}."
        )
    for name in names:
        folder = root() / name
        try:
            if folder.exists():
                shutil.rmtree(folder)
        except OSError as error:
            raise InputError(
                f"Cannot empty {folder}: {error.strerror or error}. Make it writable, or use "
                f"another cache by setting {VARIABLE}."
            ) from error
