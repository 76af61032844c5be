import numpy as np
import pytest
from scipy.signal import detrend
from scipy.signal.windows import hann

import climate_vit as cv
from climate_vit.grid import LatLonGrid
from climate_vit.verify.spectra import ZonalSpectra, meridional_spectrum, spectra_for, spectrum_sums
from tests.atmosphere import atmosphere, forecast_of


def test_a_missing_row_at_a_pole_leaves_the_spectrum_as_it_is():
    grid = LatLonGrid(np.linspace(-90, 90, 5), np.arange(8) * 45.0)
    members = np.random.default_rng(0).normal(size=(1, 1, 1, grid.size))
    spectra = ZonalSpectra(grid)
    expected = spectrum_sums(members, members[:, 0], spectra)
    assert expected.all()
    members[..., :8] = np.nan
    np.testing.assert_allclose(spectrum_sums(members, members[:, 0], spectra), expected)
    members[..., 8] = np.nan
    assert not spectrum_sums(members, members[:, 0], spectra).any()


def test_the_meridional_spectrum_adds_up_to_the_tapered_variance():
    for rows in (16, 21):
        maps = np.random.default_rng(rows).normal(size=(rows, 5))
        window = hann(2 * rows + 1)[1::2, None]
        variance = np.mean((window * detrend(maps, axis=0)) ** 2) / np.mean(window**2)
        assert meridional_spectrum(maps).sum() == pytest.approx(variance)


def test_a_wave_over_a_region_shows_at_its_wavelength_whatever_the_gradient():
    latitude = np.arange(20.0, 60.0)
    truth = atmosphere(("t2m",), (latitude, np.arange(3.0)), times=4)
    wave = 3 * np.cos(2 * np.pi * truth.latitude / 5) - 0.8 * truth.latitude
    truth["t2m"] = (0 * truth.t2m + 310 + wave).assign_attrs(units="K")
    scores = cv.evaluate(forecast_of(truth, slice(0, 2), 1), truth)
    power = scores.meridional_spectrum.sel(model="forecast").squeeze()
    assert power.idxmax() == pytest.approx(5 * 111.2, rel=1e-3)
    assert power.sum() == pytest.approx(3**2 / 2, rel=0.01)
    np.testing.assert_allclose(scores.truth_spectrum.squeeze(), power)


def test_a_masked_region_has_the_spectrum_of_its_largest_whole_block():
    grid = LatLonGrid(np.arange(20.0, 50.0), np.arange(6.0))
    scored = np.ones(grid.shape, bool)
    scored[:10], scored[20, 0] = False, False
    spectra = spectra_for(grid, scored)
    assert (spectra.rows, spectra.columns.tolist()) == (slice(10, 30), [1, 2, 3, 4, 5])
    assert spectra.length == pytest.approx(20 * 111.2, rel=1e-3)
    scored[::7] = False
    assert spectra_for(grid, scored) is None
