"""Outputs appear whole or not at all, and never replace anything unasked."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from climate_vit.console import format_bytes
from climate_vit.errors import InputError

# The attribute that marks a forecast or scores file as ours, and holds its format version.
FORMAT_ATTRIBUTE = "climate_vit_format"
MODEL_FILE = "model.safetensors"
LOG_FILE = "metrics.csv"
CHECKPOINTS = "checkpoints"


def is_model(path: Path) -> bool:
    is_run = any((path / name).exists() for name in (MODEL_FILE, "config.yaml"))
    return is_run or path.suffix == ".safetensors"


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def require_vacant(path: Path, overwrite: bool, is_ours: Callable[[Path], bool]) -> None:
    """A folder is replaced only if `is_ours`: a slip in `--out` must not delete other work."""
    if is_vacant(path):
        return
    if path.is_dir() and not is_ours(path):
        raise InputError(
            f"{path} is a folder with other files in it, which are never replaced. "
            "Choose another --out."
        )
    if not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite to replace it.")


def require_space(path: Path, size: int, what: str, fix: str) -> None:
    folder = next(place for place in (path, *path.absolute().parents) if place.is_dir())
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{what} needs {format_bytes(size)}, but the disk of {folder} has "
            f"{format_bytes(free)} free. {fix}"
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the failure to write under `path` into a message."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"Cannot write {path}: the disk is full. Free some space, or write elsewhere."
            ) from error
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` once the block succeeds."""
    path = path.resolve()
    created = [folder for folder in path.parents if not folder.exists()]
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
        try:
            yield stage / path.name
            if path.is_dir() or (path.exists() and (stage / path.name).is_dir()):
                path.rename(stage / f"old-{path.name}")
            os.replace(stage / path.name, path)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            for folder in created:
                with suppress(OSError):
                    folder.rmdir()
