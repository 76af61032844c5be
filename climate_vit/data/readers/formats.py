"""Opening one source lazily with xarray, and refusing one that is damaged."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import xarray as xr

from climate_vit.data.conventions.date_decoding import TimeCoder
from climate_vit.data.conventions.naming import shortened
from climate_vit.data.readers.sources import DATA_SUFFIXES, Source, find_sources, is_url
from climate_vit.data.readers.yearly_tables import open_yearly_table
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.retries import is_denial

# Leads are decoded with their axis. No cache: a dataset can be far larger than memory.
_DECODING: dict[str, Any] = {"decode_times": TimeCoder(), "decode_timedelta": False, "cache": False}


@contextmanager
def decoding(label: str) -> Iterator[None]:
    """Turns any error of a format's library into a message that names the file."""
    try:
        with warnings.catch_warnings():
            # They concern dates before 1582 and doubled fill values, which xarray reads rightly.
            warnings.simplefilter("ignore", xr.SerializationWarning)
            warnings.filterwarnings("ignore", message=".*[Cc]onsolidated metadata")
            yield
    except (ClimateVitError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(
            f"{label} needs a package that is not installed ({error}). Install climate-vit with "
            "the extra `grib` for GRIB files, or `cloud` for gs:// stores."
        ) from error
    except ExceptionGroup as group:  # Zarr reads the parts of a shard in a task group.
        with decoding(label):
            raise group.exceptions[0] from None
    except Exception as error:
        cause = shortened((str(error).strip() or type(error).__name__).splitlines()[0], 200)
        fix = "It may be truncated or damaged: download it again, or remove it."
        if is_url(label):
            fix = "Check the address and the connection, then repeat the command: it continues."
            if is_denial(error) or is_denial(error.__cause__ or error):
                fix = (
                    "Access is denied. For gs://, run `gcloud auth application-default login` or "
                    "set GOOGLE_APPLICATION_CREDENTIALS; for https://, check the password or "
                    "token in the URL, or add the host to ~/.netrc."
                )
        raise InputError(f"Cannot read {label} ({cause}). {fix}") from error


class Opened(NamedTuple):
    """The datasets in a source. GRIB and anemoi give many, and name those passed over in `odd`."""

    source: Source
    datasets: list[xr.Dataset]
    odd: Sequence[str] = ()


def open_source(source: Source) -> list[Opened]:
    """Opens a source. A downloaded zip gives one result for each member."""
    with decoding(source.label):
        return _open(source)


def _open(source: Source) -> list[Opened]:
    if source.format == "remote":
        from climate_vit.data.readers import anemoi, remote

        if not urlsplit(source.location).path.lower().endswith((*DATA_SUFFIXES, ".zip")):
            group, stamp = remote.open_group(source.location)
            if group is not None and anemoi.is_anemoi(group):
                return [Opened(*anemoi.open_anemoi(group, replace(source, stamp=stamp)))]
            dataset, stamp = remote.open_store(source.location, **_DECODING)
            return [Opened(replace(source, stamp=stamp), [dataset])]
        files = find_sources([remote.download(source.location)])
        return [each for file in files for each in _open(replace(file, label=source.label))]
    if source.format == "grib":
        from climate_vit.data.readers.grib import open_grib

        logging.getLogger("cfgrib").setLevel(logging.CRITICAL)
        return [Opened(source, *open_grib(source, **_DECODING))]
    if source.format == "table":
        return [Opened(source, [open_yearly_table(Path(source.location), source.label)])]
    if source.format == "zarr":
        from climate_vit.data.readers import anemoi, local_store

        if anemoi.is_anemoi(group := local_store.open_local_group(source)):
            return [Opened(*anemoi.open_anemoi(group, source))]
        return [Opened(source, [local_store.open_local_store(source, **_DECODING)])]
    store = xr.backends.NetCDF4DataStore.open(source.location)
    dataset = xr.open_dataset(store, engine="store", **_DECODING)
    _require_whole_classic(source, dataset)
    return [Opened(replace(source, release=store.close), [dataset])]


def _require_whole_classic(source: Source, dataset: xr.Dataset) -> None:
    """Refuses a truncated NetCDF 3 file, whose missing end the library would read as zeros."""
    path = Path(source.location)
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature.startswith(b"CDF"):
        return
    stored = sum(
        variable.size * variable.encoding.get("dtype", variable.dtype).itemsize
        for variable in dataset.variables.values()
        if variable.dtype.kind != "O" or "dtype" in variable.encoding
    )
    whole = stored <= path.stat().st_size
    if whole and signature != b"CDF\x05":
        from scipy.io import netcdf_file

        try:
            # scipy maps every variable at its offset, and so notices even one missing byte.
            netcdf_file(path, mmap=True).close()
        except (ValueError, TypeError, IndexError):
            whole = False
    if not whole:
        raise InputError(
            f"{source.label} is truncated: it is shorter than its header says. Download it again."
        )
