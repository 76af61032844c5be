"""The folder of a run: who may write to it, and whether a command is the one that began it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from climate_vit.errors import InputError
from climate_vit.headers import model_metadata
from climate_vit.migrations import FORMAT_VERSIONS, require_readable
from climate_vit.migrations.runs import migrated_run
from climate_vit.options import FLAG
from climate_vit.outputs import (
    CHECKPOINTS,
    MODEL_FILE,
    PARTIAL_PREFIX,
    remove_abandoned,
    staged,
    writing,
)
from climate_vit.privacy import without_credentials
from climate_vit.times import format_duration, parse_duration

CONFIG_FILE = "config.yaml"

# They say where and how a run computes, not what; a run may continue with others.
_PLACEMENT = (
    *("given", "out", "init", "data.paths", "data.inputs", "data.in_place"),
    *("train.workers", "train.recompute", "train.compile"),
    *(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy")),
    *(f"trainer.{key}" for key in ("precision", "logger", "log_every_n_steps", "profiler")),
)


class RunFolder:
    """The folder of one run.

    `stored` holds the keys that were `asked` for, those `chosen`, and a digest of the `data`.
    Its `notes` name the lesser methods that size forced. A finished run also has an `outcome`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / CHECKPOINTS / "run.json"

    @property
    def stored(self) -> dict[str, Any]:
        """Empty until something has been trained: up to then, any keys may begin the run anew."""
        stored = self._read()
        if "outcome" in stored:
            return stored if stored["outcome"]["updates"] else {}
        has_state = (self.path / MODEL_FILE).exists() or any(self._file.parent.glob("update-*.pt"))
        return stored if has_state else {}

    def _read(self) -> dict[str, Any]:
        if not self._file.exists():
            return {}
        try:
            stored: dict[str, Any] = json.loads(self._file.read_text(encoding="utf-8"))
            stored_version = int(stored["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._file} is damaged. Choose a new {FLAG.out}.") from error
        require_readable("run", stored_version, self._file)
        return migrated_run(stored)

    def require_ours(self) -> None:
        if self.path.is_file():
            held = "is a file"
        elif self._file.exists() or set(self.path.glob("*")) <= {self._file.parent}:
            if self._file.exists() or all(map(_is_scrap, self._file.parent.glob("*"))):
                return
            held = "already holds other files"
        else:
            held = "already holds other files, but no run to continue"
        raise InputError(
            f"{FLAG.out} {self.path} {held}, and nothing is overwritten. Choose a new one."
        )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the folder against other processes. If the run never begins, leave nothing."""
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
                    f"choose another {FLAG.out}."
                ) from None
        try:
            for place in (self.path, folder):
                remove_abandoned(place)
            yield
        finally:
            lock.release()
            if not self._file.exists():
                with suppress(OSError):
                    (folder / "lock").unlink(missing_ok=True)
                    for place in created:
                        place.rmdir()

    def require_same_keys(self, asked: dict[str, Any]) -> None:
        """Refuse other keys than the run began with. A key may name the value that was chosen."""
        stored = self.stored
        now, before, chosen = map(_settings, (asked, stored["asked"], stored["chosen"]))
        # With init=, naming a key's default value changes it.
        newly_given = set(asked["given"]) - set(stored["asked"].get("given", asked["given"]))
        differing = [
            f"{key} is {now.get(key, 'not set')}, but was {(chosen | before).get(key, 'not set')}"
            if now.get(key) != before.get(key)
            else f"{key} is {now[key]}, but was {chosen.get(key)}"
            for key in now | before
            if (
                now.get(key) != before.get(key) or (key in newly_given and key.startswith("train."))
            )
            and now.get(key, "") != chosen.get(key)
        ]
        if differing:
            raise InputError(
                f"{FLAG.out} {self.path} already holds a run with other settings: "
                f"{'; '.join(differing)}. Repeat its command to continue it, or choose another."
            )

    def require_same_data(self, digest: str) -> None:
        if self.stored["data"] != digest:
            raise InputError(
                f"{FLAG.out} {self.path} already holds a run on other data, or from another "
                "init=. Give the same files to continue it, or choose a new folder."
            )

    def begin(
        self, asked: dict[str, Any], chosen: dict[str, Any], data: str, notes: list[str]
    ) -> None:
        is_new = not self.stored
        if is_new:
            with writing(self.path):
                # An attempt that made no update may have left untrained weights.
                if model_metadata(self.path / MODEL_FILE):
                    (self.path / MODEL_FILE).unlink()
                for kind, rank in (("update", ""), ("replay", "-*[0-9]")):
                    for path in self._file.parent.glob(f"{kind}-{'[0-9]' * 10}{rank}.pt"):
                        path.unlink()
            self._store({"asked": asked, "chosen": chosen, "data": data, "notes": notes})
        if is_new or not (self.path / CONFIG_FILE).exists():
            with staged(self.path / CONFIG_FILE) as stage:
                text = yaml.safe_dump(_without_secrets(chosen), sort_keys=False, allow_unicode=True)
                stage.write_text(text, encoding="utf-8")

    def finish(self, outcome: dict[str, Any]) -> None:
        self._store(self.stored | {"outcome": outcome})

    def _store(self, entries: dict[str, Any]) -> None:
        with staged(self._file) as stage:
            text = json.dumps(
                _without_secrets(entries) | {"format_version": FORMAT_VERSIONS["run"]}, indent=1
            )
            stage.write_text(text, encoding="utf-8")


def _without_secrets(value: Any) -> Any:
    """Plain data, with no credential in any of its texts."""
    if isinstance(value, dict):
        return {key: _without_secrets(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(each) for each in value]
    return without_credentials(value) if isinstance(value, str) else value


def _is_scrap(path: Path) -> bool:
    """What a process leaves that is killed before its run begins."""
    return (path.name == "lock" and not path.stat().st_size) or path.name.startswith(PARTIAL_PREFIX)


def _settings(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Dotted keys and their values as text, without those that are unset or only place a run."""
    found: dict[str, str] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key == "also":
            placement = dict.fromkeys(("paths", "inputs", "in_place"))
            value = {n: entry | placement for n, entry in enumerate(value, 1)}
        if key in _PLACEMENT or value is None:
            continue
        if isinstance(value, dict):
            found |= _settings(value, f"{key}.")
        else:
            found[key] = without_credentials(str(value))
    if "train.time" in found:
        found["train.time"] = format_duration(parse_duration(found["train.time"], "train.time"))
    return found
