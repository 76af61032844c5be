"""A Zarr store on disk that notices a chunk which is lost, or is rewritten while it is read."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

from climate_vit.data.conventions.naming import describe, variable_of
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError


def open_local_store(source: Source, **decoding: Any) -> xr.Dataset:
    dataset = xr.open_dataset(_watched(source), engine="zarr", **decoding)  # type: ignore[arg-type]
    _require_chunks(source, dataset)
    return dataset


def open_local_group(source: Source) -> zarr.Group:
    return zarr.open_group(_watched(source), mode="r")


def lacking_chunks(array: "zarr.Array[Any]") -> int:
    """Zarr counts every shard on disk as full, even one that overhangs the array's end."""
    if not array.shards:
        return array.nchunks - array.nchunks_initialized
    shards = np.prod(-(-np.array(array.shape) // array.shards))
    whole = shards * np.prod(np.array(array.shards) // array.chunks)
    return min(int(whole) - array.nchunks_initialized, array.nchunks)


def _watched(source: Source) -> LocalStore:
    store = _WatchedStore(Path(source.location), read_only=True)
    store.source = source
    return store


class _WatchedStore(LocalStore):
    source: Source

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        path = self.root / key
        # A chunk that has been removed shows in the folder that held it.
        self.source.require_unchanged(next(p for p in (path, *path.parents) if p.exists()))
        return found


def _require_chunks(source: Source, dataset: xr.Dataset) -> None:
    """Refuses a Zarr store that has lost chunks.

    A lost chunk reads as the array's fill value, which need not be the one that means missing.
    Zarr also omits chunks that are all fill, so only a field that cannot be all zero is suspect.
    """
    for name, variable in dataset.items():
        array = zarr.open_array(Path(source.location, str(name)), mode="r")
        fill, encoding = array.fill_value or 0, variable.encoding
        if variable.ndim < 3 or fill != fill or fill == encoding.get("_FillValue"):
            continue
        known = describe(variable_of(str(name)))
        suspect = encoding.get("add_offset") or (known and not known.may_vanish)
        if suspect and (lost := lacking_chunks(array)):
            raise InputError(
                f"{source.label}: {name} lacks {lost:,} of its {array.nchunks:,} chunks, which "
                "would read as a constant. Copy the store again."
            )
