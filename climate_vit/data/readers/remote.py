"""Zarr stores and files behind a URL, through fsspec."""

import asyncio
import filecmp
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import fsspec
import numpy as np
import xarray as xr
import zarr
from fsspec.asyn import AsyncFileSystem
from zarr.core.sync import sync
from zarr.storage import FsspecStore

from climate_vit import retries
from climate_vit.console import format_bytes, log, progress
from climate_vit.data import cache
from climate_vit.data.conventions.spellings import GROWING_ATTRIBUTES
from climate_vit.data.conventions.time_coordinates import is_time
from climate_vit.data.readers.sources import beneath, is_web, without_login
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.outputs import require_space, staged
from climate_vit.privacy import without_credentials
from climate_vit.retries import is_denial

T = TypeVar("T")

# What changes with a file's content, as web servers, buckets and disks name it. Its size may not.
_VALIDATORS = ("etag", "last-modified", "lastmodified", "mtime", "generation", "content-md5")
_ASKED_AT_ONCE = 32
_ROOT = "root"  # Zarr wants a store's path to have a name


class _Files(AsyncFileSystem):  # type: ignore[misc]
    """The files beneath one URL, by relative paths. A request to a busy server is retried.

    fsspec derives all other reads from these few, so no method of a Zarr store can pass them by.
    """

    cachable = False

    def __init__(self, url: str) -> None:
        super().__init__(asynchronous=True)
        self.url, self.label = url, without_credentials(url)
        store = FsspecStore.from_url(url, storage_options=_options(url), read_only=True)
        self._system, self._root = store.fs, store.path

    async def _cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        content: bytes = await self._ask(self._system._cat_file, path, start=start, end=end)
        asked = -start if start and start < 0 else end and end - (start or 0)
        # A plain web server answers a range with the whole file.
        return content[start:end] if asked and len(content) > asked else content

    async def _info(self, path: str, **_: Any) -> dict[str, Any]:
        return await self._ask(self._system._info, path)

    async def _ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        found = await self._ask(self._system._ls, path, detail=True)
        names = [f"{path.rstrip('/')}/{each['name'].rstrip('/').split('/')[-1]}" for each in found]
        if detail:
            return [each | {"name": name} for each, name in zip(found, names, strict=True)]
        return names

    async def _get_file(self, path: str, target: str, **_: Any) -> None:
        await self._ask(self._system._get_file, path, target)

    async def _ask(
        self, method: Callable[..., Awaitable[T]], path: str, *args: Any, **options: Any
    ) -> T:
        """Makes a request. Only a file that the server says is absent raises FileNotFoundError.

        Zarr reads that as a chunk of missing values, and fsspec also raises it for a failed HEAD.
        """
        address = beneath(self._root, path.removeprefix(_ROOT).strip("/"))

        async def request() -> T:
            try:
                return await method(address, *args, **options)
            except FileNotFoundError as error:
                if is_web(self.url) and error.__cause__ and retries.status_of(error) != 404:
                    raise error.__cause__ from None
                raise
            except aiohttp.ClientHttpProxyError as error:  # Its status is not the server's.
                raise ConnectionError(f"the proxy answers with status {error.status}") from None

        try:
            return await retries.patiently_async(request, self.label)
        except FileNotFoundError:
            raise FileNotFoundError(f"no such file at {self.label}") from None
        except (ClimateVitError, ImportError, IsADirectoryError, NotADirectoryError):
            raise
        except Exception as error:
            # The library's error may quote the token, so it is not chained.
            status = retries.status_of(error)
            cause = f"status {status}" if status else str(error) or type(error).__name__
            kind = PermissionError if is_denial(error) else ConnectionError
            raise kind(without_credentials(cause)) from None


@lru_cache(maxsize=64)
def _options(url: str) -> dict[str, Any]:
    """fsspec's options. aiohttp heeds HTTPS_PROXY, NO_PROXY and ~/.netrc only when it is told to.

    A Google bucket is asked without credentials first: a public one then needs no search for them,
    and cannot fail on expired ones.
    """
    if is_web(url):
        # aiohttp's own limit, five minutes in all, would end every large download.
        timeout = aiohttp.ClientTimeout(sock_connect=retries.TIMEOUT, sock_read=retries.TIMEOUT)
        return {"client_kwargs": {"trust_env": True, "timeout": timeout}, "encoded": True}
    if not url.startswith(("gs://", "gcs://")):
        return {}
    as_user = {"session_kwargs": {"trust_env": True}}
    system, path = fsspec.url_to_fs(url, **as_user, token="anon")
    try:
        system.info(path)
    except Exception as error:  # Other failures show, with their retries, when it is opened.
        if is_denial(error):
            return as_user
    return as_user | {"token": "anon"}


def _store(files: _Files) -> FsspecStore:
    return FsspecStore(files, read_only=True, path=_ROOT)


def _consolidated(url: str) -> bool | None:
    """A web server cannot be listed, so its store needs consolidated metadata."""
    return True if is_web(url) else None


def open_group(url: str) -> tuple[zarr.Group | None, str]:
    """The store's root, which needs no consolidated metadata, and a stamp of its attributes."""
    try:
        group = zarr.open_group(_store(_Files(url)), mode="r")
    except FileNotFoundError:  # It may have consolidated metadata alone.
        return None, ""
    return group, cache.key(without_login(url), group.attrs.asdict())


def open_store(url: str, **decoding: Any) -> tuple[xr.Dataset, str]:
    """The store, and a stamp of all but its times and values. For those, see `ChunkVersions`."""
    store, consolidated = _store(_Files(url)), _consolidated(url)
    dataset = xr.open_dataset(store, engine="zarr", consolidated=consolidated, **decoding)  # type: ignore[arg-type]
    attrs = {name: value for name, value in dataset.attrs.items() if name not in GROWING_ATTRIBUTES}
    axes = {
        str(name): index.values.tolist()
        for name, index in dataset.indexes.items()
        if not is_time(dataset[name])
    }
    return dataset, cache.key(without_login(url), sorted(attrs.items()), sorted(axes.items()))


class ChunkVersions:
    """Stamps that change when a store's chunks do. The server is asked once about each chunk."""

    def __init__(self, url: str) -> None:
        self._files = _Files(url)
        store = _store(self._files)
        self._group = zarr.open_group(store, mode="r", use_consolidated=_consolidated(url))
        self._known: dict[str, str] = {}

    def along(
        self, name: str, dim: str | None, positions: np.ndarray, only: Mapping[str, Sequence[int]]
    ) -> np.ndarray:
        """A number for each of the `positions` of a variable along `dim`.

        It stands for all chunks there, or on the axes in `only` for those that hold these places.
        """
        array = self._group[name]
        assert isinstance(array, zarr.Array)
        dims = getattr(array.metadata, "dimension_names", None) or array.attrs["_ARRAY_DIMENSIONS"]
        sizes = dict(zip(dims, array.shards or array.chunks, strict=True))  # type: ignore[arg-type]
        chunks = {
            axis: sorted({place // size for place in only.get(str(axis), range(0, length, size))})
            for (axis, size), length in zip(sizes.items(), array.shape, strict=True)
        }
        rows, order = np.unique(positions // sizes.get(dim, 1), return_inverse=True)
        keys = [
            [
                f"{name}/{array.metadata.encode_chunk_key(chunk)}"
                for chunk in product(*([row] if axis == dim else chunks[axis] for axis in chunks))
            ]
            for row in rows.tolist()
        ]
        self._learn([key for row in keys for key in row if key not in self._known])
        stamps = [cache.key([self._known[key] for key in row]) for row in keys]
        return np.array([int(stamp[:16], 16) for stamp in stamps], np.uint64)[order]

    def _learn(self, keys: list[str]) -> None:
        async def ask(some: list[str]) -> list[str]:
            return await asyncio.gather(*map(self._version, some))

        with progress("Looking for corrected chunks", max(len(keys), 1)) as show:
            for first in range(0, len(keys), _ASKED_AT_ONCE):
                some = keys[first : first + _ASKED_AT_ONCE]
                self._known |= zip(some, sync(ask(some)), strict=True)
                show(first + len(some))

    async def _version(self, key: str) -> str:
        """A chunk's version from its headers or, if the server gives none, from its content."""
        path = f"{_ROOT}/{key}"
        try:
            version = _version(await self._files._info(path))
            return version or cache.key(await self._files._cat_file(path))
        except FileNotFoundError:
            return "absent"


def download(url: str) -> Path:
    """A single file, fetched into the cache unless that version of it is known to be there."""
    files = _Files(url)
    details = sync(files._info(_ROOT))
    size, version = details.get("size") or 0, _version(details)
    name = cache.key(without_login(url), version) + Path(urlsplit(url).path).suffix
    with cache.entry("downloads", name) as file:
        if version and file.exists() and file.stat().st_size >= max(size, 1):
            return file
        require_space(file, size, files.label, cache.MOVE_ADVICE)
        log.info(f"Downloading {format_bytes(size)} from {files.label}")
        # A copy that is the same stays untouched, so what was prepared from it still counts.
        with suppress(_SameContent), staged(file) as stage:
            try:
                sync(files._get_file(_ROOT, str(stage)))
            except OSError as error:
                raise InputError(f"Cannot download {files.label}: {error}. Try again.") from error
            if file.exists() and filecmp.cmp(file, stage, shallow=False):
                raise _SameContent
    return file


class _SameContent(Exception):
    """Leaves a staged download without putting it in place."""


def _version(details: Mapping[str, Any]) -> str:
    """A hash of the headers that change with a file; empty if the server gives none."""
    found = sorted(
        (key, str(value)) for key, value in details.items() if key.lower() in _VALIDATORS
    )
    return cache.key(found, details.get("size")) if found else ""
