"""A pass over data, in parts that run on Dask workers or, one by one, in this process.

Every long pass goes through `divided`. Its results come in the order of the parts, so sums do not
depend on which worker was faster. A part may run twice, if its worker is lost.
"""

import io
import pickle
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle

from climate_vit.console import log
from climate_vit.data import cache
from climate_vit.data.readers.fields import close_files
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError
from climate_vit.parallel.scheduler import Scheduler, on_scheduler

Part = TypeVar("Part")
Result = TypeVar("Result")

# Adds to the count of a progress bar.
Advance = Callable[[int], None]


@dataclass(frozen=True)
class DividedPass(Generic[Part, Result]):
    """A job, and where its parts run. It has no `parcel` if that is in this process."""

    job: Callable[[Part, Advance], Result]
    scheduler: Scheduler
    parcel: "_Parcel | None"

    @property
    def workers(self) -> int:
        """0 in this process. A cluster that is still empty counts as having one."""
        return max(self.scheduler.threads(), 1) if self.parcel else 0

    @property
    def is_on_this_machine(self) -> bool:
        return not self.parcel or self.scheduler.is_local

    def results(self, parts: Iterable[Part], advance: Advance) -> Iterator[Result]:
        if not self.parcel:
            yield from (self.job(part, advance) for part in parts)
            return
        for result, count in self.scheduler.results(_Parcel.run, self.parcel, parts):
            advance(count)
            yield result


@contextmanager
def divided(
    job: Callable[[Part, Advance], Result], cells: int, shared: Path | None = None
) -> Iterator[DividedPass[Part, Result]]:
    """Finds workers for a job that reads about `cells` values.

    A worker must find every file that the job refers to. It must also share the folder `shared`
    with this process: one of the same name on a disk of its own is refused.
    """
    with on_scheduler() as scheduler:
        packer = _Packer() if scheduler.has_workers_for(cells) else None
        try:
            if packer:
                packer.dump(job)
        except _StaysHereError as cause:
            packer = None
            if scheduler.is_chosen:
                log.info(f"{cause}, so this pass runs here and not on the Dask workers.")
        if not packer:
            yield DividedPass(job, scheduler, None)
            return
        scheduler.connect(cells)
        with cache.marked(shared) as marks:
            places = [*marks, *sorted(packer.places)]
            parcel = _Parcel(packer.file.getvalue(), places, version("climate-vit"), cache.root())
            yield DividedPass(job, scheduler, parcel)


def stamps_in(job: object) -> list[tuple[str, str]] | None:
    """The label and stamp of each file or store that a job refers to.

    None if it also holds what has no stamp: a model, data in memory, or a remote store.
    """
    packer = _Packer()
    try:
        packer.dump(job)
    except _StaysHereError:
        return None
    if any(source.format == "remote" for source in packer.sources):
        return None
    return sorted({(source.label, source.stamp) for source in packer.sources})


def counting(show: Callable[[float], None], done: int = 0) -> Advance:
    """Makes a progress bar's `show` count on from `done`."""

    def advance(count: int) -> None:
        nonlocal done
        done += count
        show(done)

    return advance


class _StaysHereError(Exception):
    """A job holds what is not sent to workers."""


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a job, and notes the `sources` and the `places` on disk that it refers to."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.sources: set[Source] = set()
        self.places: set[Path] = set()
        super().__init__(self.file)

    def reducer_override(self, value: Any) -> Any:
        if str(type(value).__module__).partition(".")[0] == "torch":
            raise _StaysHereError("A model runs on its own devices")
        if isinstance(value, Source):
            if value.format == "memory":
                raise _StaysHereError("The dataset is in this process's memory")
            self.sources.add(value)
            if value.format != "remote":
                self.places.add(Path(value.location))
        if isinstance(value, Path) and value.is_absolute() and value.exists():
            self.places.add(value)
        return super().reducer_override(value)


class _Parcel:
    """A job on a worker. Each thread unpacks it once, since a job keeps buffers of its own."""

    def __init__(self, pickled: bytes, places: list[Path], release: str, cache_root: Path) -> None:
        self._contents = pickled, places, release, cache_root
        self._of_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, self._contents

    def run(self, part: object) -> tuple[object, int]:
        """The part's result, and how far it has advanced the progress bar."""
        if not hasattr(self._of_thread, "job"):
            self._of_thread.job = self._unpacked()
        counts: list[int] = []
        try:
            return self._of_thread.job(part, counts.append), sum(counts)
        finally:
            close_files()

    def _unpacked(self) -> Any:
        pickled, places, release, cache_root = self._contents
        worker = f"A Dask worker on {socket.gethostname()}"
        if (own := version("climate-vit")) != release:
            raise InputError(
                f"{worker} has climate-vit {own}, and this process has {release}. Start the "
                "workers from the same environment."
            )
        for place in places:
            if place.exists():
                continue
            if place.is_relative_to(cache_root):
                raise InputError(
                    f"{worker} cannot see the cache, {cache_root}. Set {cache.VARIABLE} to a "
                    "folder that this machine and all workers share, under the same path."
                )
            raise InputError(
                f"{worker} cannot see {place}. Put the data on a file system that this machine "
                "and all workers share, under the same path."
            )
        return pickle.loads(pickled)
