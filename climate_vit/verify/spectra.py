"""Spectra: along the parallels of a globe, and along the columns of a region."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import xarray as xr

from climate_vit.grid import Grid, LatLonGrid
from climate_vit.grid.plane import unit_vectors

_EARTH_RADIUS = 6_371_000.0
_FEWEST_ROWS = 8
# Rows are even if their least spacing is this share of the largest. A projection's scale varies.
_EVEN = 0.8


def zonal_spectrum(maps: np.ndarray, grid: LatLonGrid) -> np.ndarray:
    """(..., row, column) to (..., wavenumber): the area-weighted mean of the rows' spectra."""
    power = np.abs(np.fft.rfft(maps.astype(np.float64), norm="forward")) ** 2
    power[..., 1:] *= 2
    circumference = 2 * np.pi * _EARTH_RADIUS * np.cos(np.deg2rad(grid.latitude))
    return np.asarray(grid.areas[:, 0] * circumference / grid.shape[0] @ power)


def meridional_spectrum(maps: np.ndarray) -> np.ndarray:
    """(..., row, column) to (..., wavenumber): the variance in each wave, as the columns' mean.

    A region is read along its columns, since meridians have one length and parallels do not. Its
    edges do not meet, so each column loses its linear trend and is tapered by a Hann window.
    """
    rows = maps.shape[-2]
    waves = _waves_of_column(rows) @ np.ascontiguousarray(maps, np.float64)
    real, imaginary = np.split(np.vecdot(waves, waves), 2, -1)
    power = (real + imaginary) / maps.shape[-1]
    power[..., 1 : (rows + 1) // 2] *= 2
    return np.asarray(power)


@lru_cache(maxsize=1)
def _waves_of_column(rows: int) -> np.ndarray:
    """Detrending, tapering and the Fourier transform as one matrix: real parts above imaginary."""
    lines = np.vander(np.arange(rows), 2)
    window = np.sin(np.pi * (np.arange(rows) + 0.5) / rows)[:, None] ** 2
    tapered = window * (np.eye(rows) - lines @ np.linalg.pinv(lines))
    waves = np.fft.rfft(tapered, axis=0) / np.sqrt(rows * np.sum(window**2))
    return np.vstack([waves.real, waves.imag])


@dataclass(frozen=True)
class ZonalSpectra:
    grid: LatLonGrid
    name = "zonal_spectrum"

    def power(self, maps: np.ndarray) -> np.ndarray:
        """A row at a pole adds nothing, so it may be missing, as Aurora's southernmost is."""
        at_pole = np.abs(self.grid.latitude[:, None]) == 90
        return zonal_spectrum(np.where(at_pole, 0, maps), self.grid)

    def labelled(self, by_wavenumber: xr.DataArray) -> xr.DataArray:
        return by_wavenumber


@dataclass(frozen=True)
class MeridionalSpectra:
    """Those of some `rows` of some `columns`, which are `length` kilometres long."""

    grid: Grid
    rows: slice
    columns: np.ndarray
    length: float
    name = "meridional_spectrum"

    def power(self, maps: np.ndarray) -> np.ndarray:
        return meridional_spectrum(maps[..., self.rows, :].take(self.columns, -1))

    def labelled(self, by_wavenumber: xr.DataArray) -> xr.DataArray:
        waves = by_wavenumber.isel(wavenumber=slice(1, None)).rename(wavenumber="wavelength")
        lengths = self.length / waves.wavelength.values
        return waves.assign_coords(wavelength=("wavelength", lengths, {"units": "km"}))


Spectra = ZonalSpectra | MeridionalSpectra


def spectra_for(grid: Grid, scored: np.ndarray) -> Spectra | None:
    """A region needs enough even rows among the (row, column) cells that are `scored`."""
    if isinstance(grid, LatLonGrid) and grid.periodic:
        return ZonalSpectra(grid)
    rows, columns = _largest_block(scored)
    if not len(columns):
        return None
    places = unit_vectors(*grid.places)[rows, columns]
    chords = np.linalg.norm(np.diff(places, axis=0), axis=-1)
    if chords.min() <= _EVEN * chords.max():
        return None
    spacing = 2 * np.arcsin(chords / 2).mean() * _EARTH_RADIUS / 1000
    return MeridionalSpectra(grid, rows, columns, float(len(places) * spacing))


def _largest_block(scored: np.ndarray) -> tuple[slice, np.ndarray]:
    """The run of rows, and the columns that are whole in it, which together hold the most cells."""
    most, block = 0, (slice(0), np.zeros(0, int))
    unbroken = np.zeros(scored.shape[1], int)  # the scored cells in a column, up to this row
    for stop, row in enumerate(scored, 1):
        unbroken = np.where(row, unbroken + 1, 0)
        lengths = np.sort(unbroken)[::-1]
        cells = np.where(lengths >= _FEWEST_ROWS, lengths * np.arange(1, len(row) + 1), 0)
        if cells.max() > most:
            most, length = cells.max(), lengths[cells.argmax()]
            block = slice(stop - length, stop), np.flatnonzero(unbroken >= length)
    return block


def spectrum_sums(members: np.ndarray, truth: np.ndarray, spectra: Spectra) -> np.ndarray:
    """(start, channel, 1 + wavenumber): 1 and the spectrum, or zeros if the map has missing values.

    It is the mean of the members' spectra, not that of the smoother ensemble mean.
    """
    maps = np.where(np.isnan(truth[:, None]), np.nan, members)
    maps = maps.reshape(*members.shape[:-1], *spectra.grid.shape)
    power = np.stack([spectra.power(each).mean(1) for each in np.moveaxis(maps, 2, 0)], 1)
    whole = np.isfinite(power[..., :1])
    return np.concatenate([whole, np.where(whole, power, 0)], -1)
