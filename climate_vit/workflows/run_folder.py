"""The folder of a run: who may write to it, and whether a command is the one that began it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from climate_vit.errors import InputError
from climate_vit.outputs import CHECKPOINTS, staged, writing
from climate_vit.times import format_duration, parse_duration

CONFIG_FILE = "config.yaml"
FORMAT_VERSION = 1

# They say where and how a run computes, not what; a run may continue with others.
_PLACEMENT = (
    *("out", "init", "data.paths", "train.workers", "train.recompute", "train.compile"),
    *(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy")),
    *(f"trainer.{key}" for key in ("precision", "logger", "log_every_n_steps", "profiler")),
)


class RunFolder:
    """`stored` holds the keys that were `asked` for, those `chosen`, and a digest of the `data`.

    Once the run has finished, it also holds the `outcome`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / CHECKPOINTS / "run.json"

    @property
    def stored(self) -> dict[str, Any]:
        if not self._file.exists():
            return {}
        try:
            stored: dict[str, Any] = json.loads(self._file.read_text(encoding="utf-8"))
        except ValueError as error:
            raise InputError(f"{self._file} is damaged. Choose a new --out.") from error
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self._file} is of a newer format. Upgrade climate-vit.")
        return stored

    def require_ours(self) -> None:
        if self.path.is_file():
            held = "is a file"
        elif self._file.exists() or set(self.path.glob("*")) <= {self._file.parent}:
            if self._file.exists() or all(map(_is_scrap, self._file.parent.glob("*"))):
                return
            held = "already holds other files"
        else:
            held = "already holds other files, but no run to continue"
        raise InputError(f"--out {self.path} {held}, and nothing is overwritten. Choose a new one.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Against other processes. If the run never begins, nothing of it stays."""
        self.require_ours()
        folder = self._file.parent
        created = [place for place in (folder, *folder.absolute().parents) if not place.exists()]
        lock = FileLock(folder / "lock", timeout=0)
        with writing(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another process is training in {self.path}. Wait for it or stop it, or "
                    "choose another --out."
                ) from None
        try:
            for scrap in (*self.path.glob(".partial-*"), *folder.glob(".partial-*")):
                shutil.rmtree(scrap)
            yield
        finally:
            lock.release()
            if not self._file.exists():
                with suppress(OSError):
                    (folder / "lock").unlink(missing_ok=True)
                    for place in created:
                        place.rmdir()

    def require_same_keys(self, asked: dict[str, Any]) -> None:
        """Naming a value that was chosen is no difference."""
        stored = self.stored
        now, before, chosen = map(_settings, (asked, stored["asked"], stored["chosen"]))
        differing = [
            f"{key} is {now.get(key, 'not set')}, but was {(chosen | before).get(key, 'not set')}"
            for key in now | before
            if now.get(key) != before.get(key) and now.get(key, "") != chosen.get(key)
        ]
        if differing:
            raise InputError(
                f"--out {self.path} already holds a run with other settings: {'; '.join(differing)}"
                ". Repeat its command to continue it, or choose a new folder."
            )

    def begin(self, asked: dict[str, Any], chosen: dict[str, Any], data: str) -> None:
        if not self._file.exists():
            self._store({"asked": asked, "chosen": chosen, "data": data})
        elif self.stored["data"] != data:
            raise InputError(
                f"--out {self.path} already holds a run on other data, or from another init=. Give "
                "the same files to continue it, or choose a new folder."
            )
        if not (self.path / CONFIG_FILE).exists():
            with staged(self.path / CONFIG_FILE) as stage:
                OmegaConf.save(chosen, stage)

    def finish(self, outcome: dict[str, Any]) -> None:
        self._store(self.stored | {"outcome": outcome})

    def _store(self, entries: dict[str, Any]) -> None:
        with staged(self._file) as stage:
            text = json.dumps(entries | {"format_version": FORMAT_VERSION}, indent=1)
            stage.write_text(text, encoding="utf-8")


def _is_scrap(path: Path) -> bool:
    """What a process leaves that is killed before its run begins."""
    return path.name == "lock" or path.name.startswith(".partial-")


def _settings(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Dotted keys and their values as text, without those that are unset or only place a run."""
    found: dict[str, str] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key == "also":
            value = {n: entry | {"paths": None} for n, entry in enumerate(value, 1)}
        if key in _PLACEMENT or value is None:
            continue
        if isinstance(value, dict):
            found |= _settings(value, f"{key}.")
        else:
            found[key] = str(value)
    if "train.time" in found:
        found["train.time"] = format_duration(parse_duration(found["train.time"], "train.time"))
    return found
