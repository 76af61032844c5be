"""A Zarr store on disk that notices when a chunk is rewritten while it is being read."""

from pathlib import Path
from typing import Self

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

from climate_vit.data.readers.sources import Source


class WatchedStore(LocalStore):
    source: Source

    @classmethod
    def of(cls, source: Source) -> Self:
        store = cls(Path(source.location), read_only=True)
        store.source = source
        return store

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
