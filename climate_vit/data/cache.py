"""The cache: prepared arrays, downloads and whatever else can be made again."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.outputs import writing
from climate_vit.outputs.cache_files import SECTIONS, is_ours
from climate_vit.outputs.ownership import contents

VARIABLE = "CLIMATE_VIT_CACHE"
MOVE_ADVICE = f"Empty the cache with `climate-vit cache --clear`, or move it by setting {VARIABLE}."


def root() -> Path:
    folder = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("climate-vit")
    return Path(folder).expanduser().absolute()  # a worker has another working folder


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
    """The path of an entry, locked against other processes that would write it."""
    path = section(name) / identity
    with writing(path), FileLock(f"{path}.lock"):
        yield path


@contextmanager
def marked(folder: Path | None) -> Iterator[list[Path]]:
    """A new place in the folder, if one is given. Only those who share its disk can find that."""
    if folder is None:
        yield []
        return
    with writing(folder):
        mark = tempfile.TemporaryDirectory(dir=folder)
    with mark:
        yield [Path(mark.name)]


def files_in(name: str, identity: str = "") -> tuple[list[Path], list[Path]]:
    """The files in a section or entry: those that climate-vit wrote, and all others."""
    folder = root() / name
    place = folder / identity
    if place.is_dir() and not (identity and place.is_symlink()):
        found = [path for path in contents(place) if path.is_symlink() or not path.is_dir()]
    else:
        found = [place] if identity and os.path.lexists(place) else []
    verdicts = {path: is_ours(path, folder) for path in found}
    return [p for p in found if verdicts[p]], [p for p in found if not verdicts[p]]


def remove(name: str, identity: str = "") -> list[Path]:
    """Removes our files from a section, or from one of its entries. Returns those that stay."""
    try:
        ours, others = files_in(name, identity)
        # Largest first: the small locks and journals prove that the others are ours.
        for path in sorted(ours, key=lambda path: path.stat().st_size, reverse=True):
            path.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot empty {root() / name}: {error.strerror or error}. Make it writable, or use "
            f"another cache by setting {VARIABLE}."
        ) from error
    emptied = {folder for path in ours for folder in path.parents if root() in folder.parents}
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError):  # it holds something else
            folder.rmdir()
    return others


def sizes() -> dict[str, int]:
    """The bytes of our files in each section."""
    return {name: sum(file.stat().st_size for file in files_in(name)[0]) for name in SECTIONS}


def clear(names: Sequence[str] = ()) -> list[Path]:
    """Removes our files from these sections, or from all. Returns the files that stay."""
    if unknown := [name for name in names if name not in SECTIONS]:
        raise InputError(
            f"{FLAG.clear}: there is no section {unknown[0]}. Choose from {listing(SECTIONS)}."
        )
    return [path for name in names or SECTIONS for path in remove(name)]


def note_on(others: Sequence[Path]) -> str:
    """The message about files that were left in the cache."""
    names = listing((path.relative_to(root()) for path in others), 5)
    return f"Left {len(others):,} file(s) in {root()} that climate-vit did not write: {names}."
