"""The one place that speaks to ECMWF's servers, through their package `ecmwf-opendata`."""

import io
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import requests
from ecmwf.opendata import Client
from requests.adapters import HTTPAdapter

from climate_vit.data.conventions.naming import shortened
from climate_vit.errors import InputError
from climate_vit.times import HOUR

SOURCE_VARIABLE = "CLIMATE_VIT_OPENDATA"

# The package's own defaults are 500 attempts, two minutes apart, and no timeout.
ATTEMPTS = 4
PAUSE = 3.0  # seconds
_TIMEOUT = 60.0
_ABSENT = (403, 404)  # a bucket that may not be listed answers 403

Line = dict[str, Any]


class _Impatient(HTTPAdapter):
    def send(self, request: Any, *args: Any, **options: Any) -> Any:
        options["timeout"] = _TIMEOUT
        return super().send(request, *args, **options)


class Server:
    """A run goes by its start, and a file by its run and lead. All are seconds."""

    def __init__(self, model: str, resolution: str) -> None:
        for name in ("ecmwf.opendata", "multiurl"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.source = os.environ.get(SOURCE_VARIABLE) or "ecmwf"
        with self._talking():
            try:
                self._client = Client(
                    self.source.rstrip("/"),
                    model,
                    resolution,
                    maximum_retries=ATTEMPTS,
                    retry_after=PAUSE,
                )
            except ValueError:
                raise InputError(
                    f"{SOURCE_VARIABLE}={self.source} is no source of open data. Use ecmwf, aws, "
                    "azure, google or a URL."
                ) from None
        for scheme in ("http://", "https://"):
            self._client.session.mount(scheme, _Impatient())

    def _files(self, run: int, lead: int) -> Any:
        """The package knows the routes, which change with the hour, the year and the resolution."""
        start = datetime.fromtimestamp(run, UTC).replace(tzinfo=None)
        return self._client._get_urls(date=start, type="fc", stream="oper", step=lead // HOUR)

    def index(self, run: int, lead: int) -> list[Line] | None:
        """A line for each field, with the number of its `file`; None unless all files are there."""
        lines, session, retrying = [], self._client.session, self._client._robust
        with self._talking():
            for number, url in enumerate(self._files(run, lead).urls):
                listed = retrying(session.get)(f"{url.removesuffix('.grib2')}.index")
                if listed.status_code in _ABSENT:
                    return None
                listed.raise_for_status()
                if retrying(session.head)(url, allow_redirects=True).status_code in _ABSENT:
                    return None
                lines += [line | {"file": number} for line in _parsed(listed)]
        return lines

    def download(self, run: int, lead: int, lines: Sequence[Line], target: Path) -> None:
        """These fields alone, by range requests."""
        lines = sorted(lines, key=lambda line: (line["file"], line["_offset"]))
        files = self._files(run, lead)
        urls, files.target = files.urls, str(target)
        files.urls = [
            (url, parts)
            for number, url in enumerate(urls)
            if (parts := [(n["_offset"], n["_length"]) for n in lines if n["file"] == number])
        ]
        # The package prints its terms on stdout, and draws its bar whether or not anyone looks.
        bar = nullcontext() if sys.stderr.isatty() else redirect_stderr(io.StringIO())
        with self._talking(), redirect_stdout(io.StringIO()), bar:
            try:
                self._client._download(files)
            except (AssertionError, RuntimeError, requests.exceptions.ChunkedEncodingError):
                raise _broken(urls[0], "broke off") from None
        if not _holds_messages(target, [line["_length"] for line in lines]):
            raise _broken(urls[0], "is not the GRIB that its index describes")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        mirrors = f"or choose a mirror by setting {SOURCE_VARIABLE} to aws, azure or google"
        try:
            yield
        except requests.HTTPError as error:
            raise InputError(
                f"The server of the open data refuses ({shortened(error, 200)}). Try again later, "
                f"{mirrors}."
            ) from error
        except requests.RequestException as error:
            raise InputError(
                f"Cannot reach the open data at '{self.source}' ({type(error).__name__}). Check "
                f"the connection, {mirrors}."
            ) from error


def _parsed(index: requests.Response) -> list[Line]:
    try:
        lines = [json.loads(line) for line in index.content.splitlines()]
        return [
            {
                "param": str(line["param"]),
                "levtype": line["levtype"],
                "level": float(line["levelist"]) if line["levtype"] == "pl" else None,
                "_offset": int(line["_offset"]),
                "_length": int(line["_length"]),
            }
            for line in lines
        ]
    except (ValueError, KeyError, TypeError):
        raise _broken(index.url, "is no index of fields") from None


def _holds_messages(path: Path, lengths: Sequence[int]) -> bool:
    """GRIB has no checksum, but a message states its length and marks both of its ends."""
    with path.open("rb") as file:
        for length in lengths:
            message = file.read(length)
            marks = message[:4], int.from_bytes(message[8:16]), message[-4:]
            if len(message) != length or marks != (b"GRIB", length, b"7777"):
                return False
        return not file.read(1)


def _broken(url: str, how: str) -> InputError:
    return InputError(
        f"The download of {url.partition('?')[0]} {how}, and nothing of it was kept. Repeat the "
        "command: it continues."
    )
