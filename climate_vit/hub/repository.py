"""The one place that speaks to the Hugging Face Hub, through `huggingface_hub`."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors
from yaml import YAMLError

from climate_vit.data.conventions.naming import shortened
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.outputs import writing

_TIMEOUT = 30.0  # seconds
_CARD = "README.md"
_LARGEST_CARD = 10**6
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class RemoteFile:
    """`digest` is the SHA-256 of a large file, and git's own hash of a small one."""

    name: str
    commit: str
    size: int
    digest: str


class _NoSuchFileError(InputError):
    pass


class Repository:
    """`label` is the model's name, for messages. Files are downloaded into `folder`."""

    def __init__(self, repository: str, label: str, folder: Path) -> None:
        self.repository, self.label, self.folder = repository, label, folder
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    def find(self, name: str, revision: str | None) -> RemoteFile:
        with self._talking(name, revision):
            url = huggingface_hub.hf_hub_url(self.repository, name, revision=revision)
            found = huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT)
        if not (found.commit_hash and found.etag) or found.size is None:
            raise InputError(
                f"{self.label}: the server does not answer as the Hugging Face Hub does. Check "
                "HF_ENDPOINT and any proxy."
            )
        return RemoteFile(name, found.commit_hash, found.size, found.etag)

    def licence(self, commit: str) -> str | None:
        """As the repository's card states it."""
        try:
            card = self.find(_CARD, commit)
        except _NoSuchFileError:
            return None
        if card.size > _LARGEST_CARD:
            return None
        path = self.download(card)
        try:
            stated = huggingface_hub.metadata_load(path) or {}
        except (ValueError, YAMLError):
            return None
        return shortened(stated.get("license_name") or stated.get("license") or "") or None

    def download(self, file: RemoteFile) -> Path:
        """One that is there already, from a conversion that failed, is only checked."""
        path = self.folder / file.name
        if path.is_file() and _digest(path, file) == file.digest:
            return path
        for abandoned in self.folder.rglob("*.incomplete"):
            abandoned.unlink()
        with writing(self.folder), self._talking(file.name, file.commit):
            huggingface_hub.hf_hub_download(
                self.repository,
                file.name,
                revision=file.commit,
                local_dir=self.folder,
                force_download=True,
                etag_timeout=_TIMEOUT,
            )
        if _digest(path, file) != file.digest:
            path.unlink()
            raise InputError(
                f"{self.label}: the download of {file.name} does not match its checksum, and was "
                "removed. Repeat the command."
            )
        return path

    @contextmanager
    def _talking(self, name: str, revision: str | None) -> Iterator[None]:
        where = f"{self.label}: {self.repository}"
        try:
            yield
        except errors.GatedRepoError as error:
            raise InputError(
                f"{where} is gated. Accept its terms on the Hub, and sign in with `hf auth login`."
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(
                f"{where} is not on the Hub. Check the name; if it is private, sign in with "
                "`hf auth login`."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{where} has no revision {revision}. Check it.") from error
        except errors.RemoteEntryNotFoundError as error:
            raise _NoSuchFileError(
                f"{where} has no {name} at revision {revision or 'main'}. Check the name, or give "
                "another revision as NAME@REVISION."
            ) from error
        except errors.HfHubHTTPError as error:
            raise InputError(
                f"{where}: the Hub refuses {name} with status {error.response.status_code}. Try "
                "again later, or from a network that may reach it."
            ) from error
        except (ClimateVitError, MemoryError):
            raise
        except Exception as error:  # The library lets through those of each of its transports.
            if isinstance(error, OSError) and error.errno:
                raise
            cause = shortened(str(error) or type(error).__name__, 160)
            raise InputError(
                f"{where}: cannot get {name} from the Hugging Face Hub ({cause}). Check the "
                f"connection and repeat the command, or run `climate-vit fetch {self.label}` on a "
                "machine that has one and shares this cache."
            ) from error


def _digest(path: Path, file: RemoteFile) -> str:
    start = hashlib.sha256()
    if len(file.digest) != _SHA256_DIGITS:
        start = hashlib.sha1(f"blob {file.size}\0".encode(), usedforsecurity=False)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: start).hexdigest()
