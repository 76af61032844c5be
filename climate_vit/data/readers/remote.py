"""Zarr stores and files behind a URL, through fsspec, with retries."""

import asyncio
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
import xarray as xr
import zarr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, WrapperStore

from climate_vit.console import format_bytes, log
from climate_vit.data import cache
from climate_vit.data.conventions.clocks import is_time
from climate_vit.data.conventions.spellings import GROWING_ATTRIBUTES
from climate_vit.errors import InputError
from climate_vit.outputs import require_space, staged

ATTEMPTS = 6
FIRST_PAUSE = 0.25  # seconds; it doubles with each attempt


class _Retrying(WrapperStore[FsspecStore]):
    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        for attempt in range(ATTEMPTS - 1):
            try:
                return await self._store.get(key, prototype, byte_range)
            except Exception as error:  # Each protocol has its own for a dropped connection.
                if is_denial(error):
                    raise
                await asyncio.sleep(FIRST_PAUSE * 2**attempt)
        return await self._store.get(key, prototype, byte_range)


@lru_cache(maxsize=64)
def options(url: str) -> dict[str, Any]:
    """fsspec's options. aiohttp heeds HTTPS_PROXY, NO_PROXY and ~/.netrc only when it is told to.

    A Google bucket is asked without credentials first: a public one then needs no search for them,
    and cannot fail on expired ones.
    """
    if url.startswith(("http://", "https://")):
        return {"client_kwargs": {"trust_env": True}}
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


def is_denial(error: BaseException) -> bool:
    """gcsfs raises a plain OSError for 403, and aiohttp and gcsfs name the status differently."""
    status = getattr(error, "status", None) or getattr(error, "code", None)
    forbidden = isinstance(error, PermissionError) or str(error).startswith("Forbidden")
    return forbidden or status in (401, 403)


def _store(url: str) -> _Retrying:
    return _Retrying(FsspecStore.from_url(url, storage_options=options(url), read_only=True))


def _consolidated(url: str) -> bool | None:
    """A web server cannot be listed, so its store needs consolidated metadata."""
    return True if url.startswith("http") else None


def open_store(url: str, **decoding: Any) -> tuple[xr.Dataset, str]:
    """The store, and a stamp that stays the same while it only grows. See `chunk_versions`."""
    store, consolidated = _store(url), _consolidated(url)
    dataset = xr.open_dataset(store, engine="zarr", consolidated=consolidated, **decoding)  # type: ignore[arg-type]
    attrs = {name: value for name, value in dataset.attrs.items() if name not in GROWING_ATTRIBUTES}
    axes = {
        str(name): index.values.tolist()
        for name, index in dataset.indexes.items()
        if not is_time(dataset[name])
    }
    return dataset, cache.key(url, sorted(attrs.items()), sorted(axes.items()))


def chunk_versions(url: str, places: dict[str, list[int]]) -> list[object]:
    """What the server says of the chunk that holds one place of each variable. None is fetched."""
    group = zarr.open_group(_store(url), mode="r", use_consolidated=_consolidated(url))
    system, path = fsspec.url_to_fs(url, **options(url))
    versions: list[object] = []
    for name, place in sorted(places.items()):
        array = group[name]
        assert isinstance(array, zarr.Array)
        chunk = tuple(
            n // size for n, size in zip(place, array.shards or array.chunks, strict=True)
        )
        versions.append(_version(system, f"{path}/{name}/{array.metadata.encode_chunk_key(chunk)}"))
    return versions


def download(url: str) -> Path:
    """A single file, fetched into the cache unless that version of it is there, whole."""
    system, path = fsspec.url_to_fs(url, **options(url))
    size = system.info(path).get("size") or 0
    name = cache.key(url, _version(system, path)) + Path(urlsplit(url).path).suffix
    with cache.entry("downloads", name) as file:
        if not file.exists() or file.stat().st_size < max(size, 1):
            require_space(file, size, url, cache.MOVE_ADVICE)
            log.info(f"Downloading {format_bytes(size)} from {url}")
            with staged(file) as stage:
                try:
                    system.get_file(path, str(stage))
                except Exception as error:
                    raise InputError(f"Cannot download {url}: {error}. Try again.") from error
    return file


def _version(system: Any, path: str) -> list[tuple[str, str]]:
    try:
        details = system.info(path)
    except FileNotFoundError:
        return []
    keys = ("size", "etag", "last-modified", "mtime", "generation", "content-md5")
    return sorted((key, str(value)) for key, value in details.items() if key.lower() in keys)
