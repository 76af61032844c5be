"""From DATA arguments to the files and stores that hold fields."""

import glob
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from climate_vit.console import format_bytes, log
from climate_vit.data import cache
from climate_vit.data.conventions.spellings import STORE_PREFIXES, STORES
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.outputs import require_space, staged
from climate_vit.privacy import split_login, without_credentials

MOST_FILES = 200_000
MOST_UNPACKED_BYTES = 50 * 10**9

Format = Literal["netcdf", "grib", "zarr", "table", "remote", "memory"]

_SIGNATURES: dict[bytes, Format | Literal["zip"]] = {
    b"CDF\x01": "netcdf",
    b"CDF\x02": "netcdf",
    b"CDF\x05": "netcdf",
    b"\x89HDF": "netcdf",
    b"GRIB": "grib",
    b"PK\x03\x04": "zip",
}
_NETCDF_SUFFIXES = (".nc", ".nc4", ".nc3", ".cdf", ".netcdf")
_GRIB_SUFFIXES = (".grib", ".grb", ".grib1", ".grib2", ".grb2")
DATA_SUFFIXES = _NETCDF_SUFFIXES + _GRIB_SUFFIXES
_TABLE_SUFFIXES = (".csv", ".tsv")
_UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".download", ".tmp")
# What a shell names too when it expands `folder/*`.
_BESIDE_DATA = re.compile(r"(README|LICEN[CS]E)(\.md|\.txt)?|.*\.idx", re.IGNORECASE)
_RESERVED = "%/:@!$&'()*+,;=?[]"  # RFC 3986; what is already encoded stays so


@dataclass(frozen=True)
class Source:
    """A file or store that holds fields.

    `label` is what messages call it. `stamp` changes whenever its content may have.
    `location` may hold credentials, and must reach no file or message. `label` holds none.
    `named` is false for what a search of a folder or a pattern came upon.
    `changed` is when anything in it last changed, in nanoseconds; None unless it is on disk.
    `times_at_once`, if its chunks hold all variables together, is how many times to read all of
    them for, before the next. Such a store's `stamp` follows its values even if it is remote.
    `release` closes a NetCDF file as often as reading reopens it, which `Dataset.close` does once.
    """

    location: str = field(repr=False)
    label: str
    format: Format
    stamp: str
    named: bool
    changed: int | None = None
    times_at_once: int | None = None
    release: Callable[[], None] | None = field(default=None, compare=False)

    def require_unchanged(self, part: Path | None = None) -> None:
        """Refuses a source that has been rewritten, so that old and new values never mix."""
        if self.changed is None:
            return
        with suppress(OSError):
            changed = _last_change(os.stat(part or self.location))
            if changed == self.changed or (self.format == "zarr" and changed < self.changed):
                return
        raise InputError(
            f"{self.label} was changed or removed while it was being read. Wait until it is "
            "complete, then repeat the command."
        )


IN_MEMORY = Source("", "the dataset", "memory", "", named=True)


def is_url(argument: str) -> bool:
    return "://" in argument or argument.startswith(STORE_PREFIXES)


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def without_login(url: str) -> str:
    """What a URL names, whoever asks. Its query stays, since that may choose the content."""
    return split_login(url)[1]


def well_formed(url: str) -> str:
    """The URL, percent-encoded, and without a final slash or a fragment."""
    if not is_web(url):
        return url.rstrip("/")
    login, rest = split_login(url)
    place, mark, query = rest.partition("#")[0].partition("?")
    scheme, _, place = place.partition("://")
    host, slash, path = place.rstrip("/").partition("/")
    if login:
        host = ":".join(quote(unquote(part), "") for part in login.split(":", 1)) + f"@{host}"
    return f"{scheme.lower()}://{host}{quote(slash + path + mark + query, _RESERVED)}"


def beneath(url: str, path: str) -> str:
    """The URL of `path` in the folder at a well-formed `url`. A token in its query stays last."""
    if not path:
        return url
    if not is_web(url):
        return f"{url}/{path}"
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path}/{quote(path)}").geturl()


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zmetadata"))


def find_sources(arguments: Iterable[str | os.PathLike[str]]) -> list[Source]:
    """Each source once, in the order of their locations."""
    found: dict[str, Source] = {}
    paths = [os.fspath(argument) for argument in arguments]
    for argument in paths:
        empty = True
        for source in _expand(argument):
            empty = False
            found.setdefault(source.location, source)
            if len(found) > MOST_FILES:
                raise InputError(
                    f"{argument}: more than {MOST_FILES:,} files. Name fewer, or join them."
                )
        if not empty:
            continue
        if not os.path.isfile(os.path.expanduser(argument)):
            raise InputError(
                f"{argument} holds no NetCDF, GRIB or Zarr data. Give the files, or their folder."
            )
        if not _BESIDE_DATA.fullmatch(os.path.basename(argument)):
            raise InputError(
                f"{argument} is not NetCDF, GRIB, Zarr or a zip of them, or is an unfinished "
                "download. Leave it out: name only the gridded files, or their folder. Save a "
                "table of yearly series as CSV, in a file ending in .csv. A table of "
                f"stations goes to evaluate, as {FLAG.stations}."
            )
        log.info(f"Passing over {argument}: it describes data, and holds none.")
    if not found:
        raise InputError(
            f"{listing(paths, 3)} is not NetCDF, GRIB, Zarr or a zip of them. Check the path."
            if paths
            else "No data was given. Name its files, folder, pattern or store."
        )
    return [found[location] for location in sorted(found)]


def _expand(argument: str) -> Iterator[Source]:
    path = Path(os.path.expanduser(argument.removeprefix("file://")))
    if argument and os.path.exists(path):
        yield from _search(path, named=True)
    elif argument.startswith("opendata:"):
        raise InputError(
            f"{argument} serves as DATA of rollout, attention and evaluate, and as a forecast for "
            f"{FLAG.compare} and {FLAG.boundary}. Give files here."
        )
    elif argument.startswith(("hub:", "hf:")):
        raise InputError(
            f"{argument} names a model, and data is needed here. Check the order of the arguments."
        )
    elif is_url(argument) and not argument.startswith("file://"):
        if argument.startswith(STORE_PREFIXES) and argument not in STORES:
            raise InputError(f"{argument} is no known store. Choose from {listing(STORES)}.")
        location = well_formed(STORES.get(argument, argument))
        yield Source(location, without_credentials(argument), "remote", "", True)
    else:
        matches = _matches(path) if argument else []
        if not matches:
            raise InputError(f"{argument}: no such file or folder. Check the path.")
        for match in matches:
            yield from _search(match, named=argument.lower().endswith(_TABLE_SUFFIXES))


def _matches(pattern: Path) -> list[Path]:
    """The part of a pattern that exists is taken literally, brackets and all."""
    base = next(folder for folder in pattern.parents if os.path.isdir(folder))
    names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)
    paths = [base / name for name in sorted(names)]
    return [path for path in paths if not any(map(is_zarr, path.parents))]


def _search(path: Path, named: bool, above: tuple[Path, ...] = ()) -> Iterator[Source]:
    try:
        if not path.is_dir():
            yield from _file(path, str(path), named)
        elif is_zarr(path):
            parts = [path, *sorted(_parts(path))]
            changed = max(_last_change(part.stat()) for part in parts)
            stamp = _stamp([part for part in parts if part.is_file()])
            yield Source(str(path.resolve()), str(path), "zarr", stamp, named, changed)
        elif path.suffix == ".zarr":
            raise InputError(
                f"{path} has no Zarr metadata. Copy the store again, hidden files too."
            )
        elif path.resolve() not in (*above, cache.root().resolve()):
            for child in sorted(path.iterdir()):
                if not child.name.startswith((".", "__MACOSX")):
                    yield from _search(child, False, (*above, path.resolve()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parts(store: Path) -> Iterator[Path]:
    """All that a store holds. Unlike `rglob`, this follows links to other stores' variables."""
    for folder, folders, files in os.walk(store, followlinks=True):
        yield from filter(Path.exists, (Path(folder, name) for name in (*folders, *files)))


def _file(path: Path, label: str, named: bool, inside_zip: bool = False) -> Iterator[Source]:
    suffix = path.suffix.lower()
    expected = suffix in DATA_SUFFIXES
    if not expected and (suffix in _UNFINISHED_SUFFIXES or not path.is_file()):
        return
    with path.open("rb") as file:
        head = file.read(4)
    kind = _SIGNATURES.get(head)
    if kind is None and head and suffix in _GRIB_SUFFIXES:
        kind = "grib"  # A bulletin header may precede the first message.
    if kind is None and named and suffix in _TABLE_SUFFIXES:
        kind = "table"  # A folder may hold any table, so only a named one is read.
    if kind == "zip":
        if not inside_zip and (expected or suffix in (".zip", "")):
            yield from _unpack(path, label)
    elif kind:
        changed = _last_change(path.stat())
        yield Source(str(path.resolve()), label, kind, _stamp([path]), named, changed)
    elif expected:
        cause = "is not NetCDF, GRIB or a zip of them" if head else "is empty"
        raise InputError(f"{label} {cause}. If its download failed, fetch it again or remove it.")
    elif suffix in (".gz", ".bz2", ".xz") and path.stem.lower().endswith(DATA_SUFFIXES):
        raise InputError(f"{label} is compressed. Unpack it, or move it out of the folder.")


def _unpack(path: Path, label: str) -> Iterator[Source]:
    """The sources in a zip. Members are cached under numbers, so no name leads out of the cache."""
    try:
        with zipfile.ZipFile(path) as archive, cache.entry("unpacked", _stamp([path])) as folder:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(DATA_SUFFIXES)
                and not Path(member.filename).name.startswith(".")
            ]
            names = [f"{n}{Path(member.filename).suffix}" for n, member in enumerate(members)]
            sizes = [(folder / n).stat().st_size if (folder / n).exists() else -1 for n in names]
            if sizes != [member.file_size for member in members]:
                _extract(archive, dict(zip(names, members, strict=True)), folder, label)
    except (zipfile.BadZipFile, EOFError, RuntimeError, zipfile.zlib.error) as error:  # type: ignore[attr-defined]
        raise InputError(
            f"{label} is a damaged or truncated zip ({error}). Download it again."
        ) from error
    for name, member in zip(names, members, strict=True):
        yield from _file(folder / name, f"{label}:{member.filename}", False, inside_zip=True)


def _extract(
    archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path, label: str
) -> None:
    size = sum(member.file_size for member in members.values())
    if size > MOST_UNPACKED_BYTES or len(members) > MOST_FILES:
        raise InputError(
            f"{label} would unpack to {format_bytes(size)} in {len(members):,} files, over the "
            f"limit of {format_bytes(MOST_UNPACKED_BYTES)} or {MOST_FILES:,} files. "
            "Unpack it yourself."
        )
    require_space(folder, size, f"Unpacking {label}", cache.MOVE_ADVICE)
    with staged(folder) as stage:
        for name, member in members.items():
            member.filename, spelt = name, member.filename
            archive.extract(member, stage)
            member.filename = spelt


def _last_change(status: os.stat_result) -> int:
    """On Windows the change time is that of creation, so the modification time counts there."""
    return status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns


def _stamp(files: list[Path]) -> str:
    """A hash of the files' sizes and times, with the change time, which a copy cannot keep."""
    stats = [(str(file.resolve()), file.stat()) for file in files]
    return cache.key([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
