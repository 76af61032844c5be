"""The resumable states of a run: written whole or not at all, and checked before they are used."""

import io
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from climate_vit.console import log
from climate_vit.errors import InputError
from climate_vit.outputs import staged

FORMAT_VERSION = 1
_KEPT = 2


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _paths(self) -> list[Path]:
        """The newest first."""
        return sorted(self.folder.glob("update-*.pt"), reverse=True)

    def save(self, state: dict[str, Any], update: int) -> None:
        # Through memory, since torch's own writer hides that the disk is full.
        buffer = io.BytesIO()
        torch.save(state | {"format_version": FORMAT_VERSION}, buffer)
        path = self.folder / f"update-{update:010}.pt"
        with staged(path) as stage, stage.open("wb") as file:
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        older = [other for other in self._paths() if other <= path]
        for other in set(self._paths()) - set(older[:_KEPT]):
            other.unlink()

    def newest(self) -> Path | None:
        """The newest that is whole."""
        for path in self._paths():
            if _is_whole(path):
                return path
            log.warning(f"{path} is damaged; going back to the state before it.")
        return None

    @staticmethod
    def load(path: Path) -> dict[str, Any]:
        try:
            state: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(f"{path} holds more than tensors, and is not loaded.") from error
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} is of a newer format. Upgrade climate-vit.")
        return state


def _is_whole(path: Path) -> bool:
    """A checkpoint is a zip with checksums, which torch itself does not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, OSError, ValueError, EOFError, NotImplementedError):
        return False
