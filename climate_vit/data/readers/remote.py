"""Zarr stores and files behind a URL, through fsspec, with retries."""

import asyncio
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, WrapperStore

from climate_vit.console import format_bytes, log
from climate_vit.data import cache
from climate_vit.errors import InputError
from climate_vit.outputs import require_space, staged

ATTEMPTS = 6
FIRST_PAUSE = 0.25  # seconds; it doubles with each attempt
_METADATA = ("zarr.json", ".zmetadata")


class _Retrying(WrapperStore[FsspecStore]):
    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        for attempt in range(ATTEMPTS - 1):
            try:
                return await self._store.get(key, prototype, byte_range)
            except Exception:  # Each protocol has its own errors for a dropped connection.
                await asyncio.sleep(FIRST_PAUSE * 2**attempt)
        return await self._store.get(key, prototype, byte_range)


def _options(url: str) -> dict[str, Any]:
    return {"token": "anon"} if url.startswith(("gs://", "gcs://")) else {}


def open_store(url: str, **decoding: Any) -> tuple[xr.Dataset, str]:
    """The store, and a stamp of its metadata and axes. A changed chunk does not show in it."""
    store = _Retrying(FsspecStore.from_url(url, storage_options=_options(url), read_only=True))
    # A web server cannot be listed, so its store needs consolidated metadata.
    consolidated = True if url.startswith("http") else None
    dataset = xr.open_dataset(store, engine="zarr", consolidated=consolidated, **decoding)  # type: ignore[arg-type]
    variables = [(n, v.shape, v.attrs, v.encoding.get("chunks")) for n, v in dataset.items()]
    axes = [index.values.astype(str).tolist() for index in dataset.indexes.values()]
    system, path = fsspec.url_to_fs(url, **_options(url))
    versions = [_version(system, f"{path}/{name}") for name in _METADATA]
    return dataset, cache.key(url, dataset.attrs, sorted(variables), axes, versions)


def download(url: str) -> Path:
    """A single file, fetched into the cache unless that version of it is there."""
    system, path = fsspec.url_to_fs(url, **_options(url))
    size = system.info(path).get("size") or 0
    name = cache.key(url, _version(system, path)) + Path(urlsplit(url).path).suffix
    with cache.entry("downloads", name) as file:
        if not file.exists():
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
