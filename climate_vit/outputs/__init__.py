"""Outputs appear whole or not at all, and never replace anything unasked."""

import errno
import hashlib
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from climate_vit.console import format_bytes
from climate_vit.errors import InputError, StoppedError
from climate_vit.headers import first_bytes
from climate_vit.options import FLAG

# The attribute that marks a forecast or scores file as ours, and holds its format version.
FORMAT_ATTRIBUTE = "climate_vit_format"
MODEL_FILE = "model.safetensors"
LOG_FILE = "metrics.csv"
CHECKPOINTS = "checkpoints"

PARTIAL_PREFIX = ".partial-"
_LOCK = ".lock"
_NOTE, _NOTE_TEXT = ".note", b"climate-vit is writing here, or was stopped while it did.\n"
_LOCK_SECONDS = 0.5  # another command may hold a lock for a moment, to see if it is abandoned
_claims: set[tuple[Path, int]] = set()  # the outputs that each thread holds


def is_model(path: Path) -> bool:
    is_run = any((path / name).exists() for name in (MODEL_FILE, "config.yaml"))
    return is_run or path.suffix == ".safetensors"


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def _nearest_folder(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.is_dir())


def free_space(path: Path) -> int:
    """Bytes on the disk that would hold `path`."""
    return shutil.disk_usage(_nearest_folder(path)).free


def require_space(path: Path, size: int, what: str, fix: str) -> None:
    if size > (free := free_space(path)):
        raise InputError(
            f"{what} needs {format_bytes(size)}, but the disk of {_nearest_folder(path)} has "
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
    with writing(path), _partial_folder(path, uuid.uuid4().hex[:12]) as stage:
        yield stage / path.name
        if path.is_dir() or (path.exists() and (stage / path.name).is_dir()):
            path.rename(stage / ".replaced")
        os.replace(stage / path.name, path)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Within the block, another job that wants to write `path` is refused. Claims may nest."""
    path = path.expanduser().resolve()
    claim = path, threading.get_ident()
    if claim in _claims:
        yield
        return
    with _partial_folder(path, hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]):
        _claims.add(claim)
        try:
            yield
        finally:
            _claims.remove(claim)


@contextmanager
def _partial_folder(path: Path, name: str) -> Iterator[Path]:
    """A hidden, locked folder beside `path`. It is removed afterwards, with empty new parents."""
    folder = path.parent / f"{PARTIAL_PREFIX}{name}"
    created = [parent for parent in path.parents if not os.path.exists(parent)]
    lock = FileLock(folder / _LOCK, timeout=_LOCK_SECONDS)
    with _unwinding_on_sigterm(path):
        try:
            with writing(path):
                remove_abandoned(path.parent)
                try:
                    lock.acquire()
                except Timeout:
                    raise InputError(
                        f"Another command is writing {path}. Wait for it or stop it, or choose "
                        f"another {FLAG.out}."
                    ) from None
                (folder / _NOTE).write_bytes(_NOTE_TEXT)
            yield folder
        finally:
            if lock.is_locked:
                _remove(folder, lock)
            for parent in created:
                with suppress(OSError):
                    parent.rmdir()


def remove_abandoned(parent: Path) -> None:
    """Removes the partial outputs of killed processes, whose locks the system has freed."""
    for note in parent.glob(f"{PARTIAL_PREFIX}*/{_NOTE}"):
        with suppress(OSError):  # it is in use, or another user's
            if first_bytes(note, 100) == _NOTE_TEXT and not note.parent.is_symlink():
                lock = FileLock(note.with_name(_LOCK), timeout=0)
                lock.acquire()
                _remove(note.parent, lock)


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    # On NFS and Windows, an open lock file keeps its folder alive.
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _unwinding_on_sigterm(path: Path) -> Iterator[None]:
    """By default SIGTERM ends Python on the spot, and no partial output would be removed."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second one must not cut the removal short
        raise StoppedError(f"Stopped by SIGTERM before {path} was written.", number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
