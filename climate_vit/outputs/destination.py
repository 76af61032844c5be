"""Where a command writes. It may replace that command's own output, and never an input."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.outputs import is_vacant, staged, writing
from climate_vit.outputs.ownership import first_foreign, write_manifest


class Destination:
    """A path that `command` may write. That is checked at once, and again when it is written.

    `inputs` are the arguments that name what the command reads, in any form that users give them.
    """

    def __init__(
        self, out: str | os.PathLike[str], command: str, overwrite: bool, inputs: object = ()
    ) -> None:
        self.path, self._command, self._overwrite = Path(out).expanduser(), command, overwrite
        self._inputs = inputs
        self.check()

    def check(self) -> None:
        with writing(self.path):
            place = Path(os.path.realpath(self.path))
            if is_vacant(place):
                return
            foreign = first_foreign(place, self._command)
        inputs = set(paths_in(self._inputs))
        output, another = f"output of `climate-vit {self._command}`", f"another {FLAG.out}"
        if self._command == "import":  # `Forecaster.save` writes the same files
            output, another = "climate-vit model", "another path"
        if self._command == "rollout":  # `predict` writes the same files
            output += " or `predict`"
        # Our own outputs may lie in a folder of data. They are passed over when it is read.
        if _holds_any(place, inputs) or (foreign == place and inputs & set(place.parents)):
            raise InputError(
                f"{self.path} is part of the data or models that this command was given, "
                f"or holds some of them. Choose {another}."
            )
        if foreign == place:
            raise InputError(
                f"{self.path} is no {output}, or was changed since. It is never replaced. "
                f"Choose {another}."
            )
        if foreign:
            raise InputError(
                f"{self.path} is a folder with other files in it, which are never replaced: "
                f"{foreign.relative_to(place)} is no {output}, or was changed since. Move it, or "
                f"choose {another}."
            )
        if not self._overwrite:
            raise InputError(
                f"{self.path} exists. Choose {another}, or pass {FLAG.overwrite} to replace it."
            )

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields a place to write an output whose own contents show that it is ours."""
        with staged(self.path) as stage:
            yield stage
            self.check()

    @contextmanager
    def staged_folder(self) -> Iterator[Path]:
        """Yields an empty folder, which gets a manifest of all that is written into it."""
        with self.staged() as stage:
            stage.mkdir()
            yield stage
            write_manifest(stage, self._command)


def _holds_any(place: Path, paths: set[Path]) -> bool:
    """Whether any path is `place` or lies in it. `samefile` allows for disks that ignore case."""
    return any(map(place.samefile, {each for path in paths for each in (path, *path.parents)}))


def paths_in(given: object) -> Iterator[Path]:
    """The files and folders that an argument names, with links followed."""
    if isinstance(given, str | os.PathLike):
        yield from _named(os.fspath(given))
    elif isinstance(encoding := getattr(given, "encoding", None), Mapping):
        # xarray notes the files that a dataset and its variables came from.
        variables = getattr(given, "variables", {}).values()
        yield from paths_in([encoding, *(each.encoding.get("source") for each in variables)])
    elif isinstance(given, Mapping):
        yield from paths_in(list(given.values()))
    elif isinstance(given, list | tuple):
        for each in given:
            yield from paths_in(each)
    elif isinstance(label := getattr(given, "label", None), str):  # a model in memory
        yield from _named(label)


def _named(text: str) -> Iterator[Path]:
    """The files named by a path, a pattern, a `file://` URL, or any of them after `NAME=`."""
    for spelling in filter(None, (text, text.partition("=")[2])):
        path = os.path.expanduser(spelling.removeprefix("file://"))
        if matches := [path] if os.path.exists(path) else _matches(Path(path)):
            yield from (Path(match).resolve() for match in matches if os.path.exists(match))
            return


def _matches(pattern: Path) -> list[str]:
    """The part of a pattern that exists is taken literally, brackets and all."""
    base = next(filter(os.path.isdir, pattern.parents), Path())
    names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)
    return [str(base / name) for name in names]
