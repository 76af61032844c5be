import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import climate_vit as cv
from climate_vit.data.assembly.regrid import regridded
from climate_vit.grid import CurvilinearGrid, LatLonGrid
from climate_vit.grid.interpolation import Interpolator
from climate_vit.grid.plane import unit_vectors
from climate_vit.grid.regridding import at_resolution, reached
from tests.atmosphere import GLOBE, atmosphere
from tests.grid.kinds import AWKWARD, EUROPE, lambert, stereographic

GAUSSIAN = np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(32)[0])), np.arange(64) * 5.625
POLES = np.linspace(-90, 90, 37), np.arange(72) * 5.0 - 180


def area_mean(array):
    areas = LatLonGrid(array.latitude.values, array.longitude.values).areas
    return (array.values * areas).mean((-2, -1))


@given(st.sampled_from([GAUSSIAN, POLES]), st.sampled_from([7.5, 10, 11.25, 15, 20, 30]))
def test_regridding_conserves_the_global_mean(grid, resolution):
    data = atmosphere(["u850"], grid, times=2)
    coarse = cv.open_fields(data, resolution=resolution)
    assert np.diff(coarse.longitude) == pytest.approx(resolution)
    assert area_mean(coarse.u850) == pytest.approx(area_mean(data.u850), abs=2e-3)


def test_a_regridded_cell_on_longitude_zero_takes_from_both_sides():
    data = atmosphere(["u850"], GLOBE, times=1) * 0
    data["u850"].loc[{"longitude": 345}] = 8.0
    assert cv.open_fields(data, resolution=30).u850[0, 3, 0] == pytest.approx(2.0)


def test_regridding_does_not_hide_a_missing_value():
    data = atmosphere(["t2m"], GLOBE, times=1)
    data["t2m"].loc[{"latitude": 0, "longitude": 30}] = np.nan
    assert cv.open_fields(data, resolution=30).t2m.isnull().sum() == 1


@pytest.mark.parametrize(
    ("region", "longitudes"),
    [
        ("europe", [0, 15, 30]),
        ([30, 60, -30, 15], [-30, -15, 0, 15]),
        ("0,30,165,-165", [165, 180, 195]),
    ],
)
def test_a_crop_keeps_its_values_across_longitude_0_and_180(region, longitudes):
    data = atmosphere(grid=GLOBE, times=2)
    crop = cv.open_fields(data, region=region)
    assert crop.longitude.values.tolist() == longitudes
    expected = data.msl.sel(latitude=crop.latitude, longitude=np.mod(longitudes, 360))
    np.testing.assert_array_equal(crop.msl, expected)


def test_thinning_keeps_the_hours_from_midnight():
    data = atmosphere(times=30, start="2020-01-01T05", freq="h")
    assert cv.open_fields(data, step="6h").time.dt.hour.values.tolist() == [6, 12, 18, 0, 6]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"step": "9h"}, "not a multiple"),
        ({"resolution": 1}, "finer"),
        ({"resolution": 17}, "divide"),
        ({"region": "eurpe"}, "Did you mean europe"),
        ({"region": "extra-tropics"}, "two separate parts"),
        ({"region": [60, 30, 0, 10]}, "south below north"),
    ],
)
def test_an_impossible_choice_is_refused(keys, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.open_fields(atmosphere(grid=GLOBE, times=4), **keys)


def smooth(grid):
    """A field that has the same value at a place, whatever grid it is sampled on."""
    x, y, z = np.moveaxis(unit_vectors(*grid.places), -1, 0)
    return np.sin(3 * x) + 2 * y * z + np.cos(2 * z)


WORLD = LatLonGrid(np.linspace(-90, 90, 91), np.arange(0.0, 360, 2))
PLANES = {name: grid for name, grid in (EUROPE | AWKWARD).items() if name != "latitude-longitude"}


@pytest.mark.parametrize("name", PLANES)
def test_a_smooth_field_keeps_its_values_between_the_globe_and_any_other_grid(name):
    grid = PLANES[name]
    refined = regridded(smooth(WORLD), WORLD, grid)
    np.testing.assert_allclose(refined, smooth(grid), atol=3e-3)
    coarse = regridded(smooth(grid), grid, WORLD)
    inside = reached(grid, WORLD)
    assert inside.sum() > 100
    np.testing.assert_array_equal(np.isfinite(coarse), inside)
    # Near a pole, the globe's cells are narrower than those that they take the mean of.
    inside[np.abs(WORLD.latitude) > 74] = False
    np.testing.assert_allclose(coarse[inside], smooth(WORLD)[inside], atol=5e-3)


@pytest.mark.parametrize(
    ("fine", "coarse"),
    [
        (EUROPE["latitude-longitude"], lambert(step=140e3, shape=(20, 20))),
        (EUROPE["rotated"], WORLD),
        (EUROPE["curvilinear"], stereographic(step=170e3, shape=(20, 20))),
        (AWKWARD["north pole"], WORLD),
        (WORLD, stereographic((90, 0), step=500e3, shape=(11, 11))),
        (AWKWARD["Mercator date line"], WORLD),
    ],
)
def test_coarsening_conserves_the_volume_of_a_shower(fine, coarse):
    def true_areas(grid):
        """From the sides of one cell that lies away from any pole."""
        sides = np.array([[0.99, 1.01], [1, 1]]), np.array([[1, 1], [0.99, 1.01]])
        up, right = np.diff(unit_vectors(*grid.places_at(*sides)), axis=1)[:, 0]
        areas = np.broadcast_to(grid.areas, grid.shape)
        return areas / areas[1, 1] * np.linalg.norm(np.cross(up, right))

    places = np.broadcast_arrays(*fine.places)
    whole = coarse.contains(*places) & Interpolator(coarse, *places).nearest(reached(fine, coarse))
    inner = ndimage.minimum_filter(whole, 5, mode="wrap" if fine.periodic else "constant")
    rain = np.random.default_rng(0).random(fine.shape) ** 8 * inner
    means = regridded(rain, fine, coarse)
    assert rain.any()
    assert np.nanmin(means) >= 0
    volume = np.nansum(means * true_areas(coarse))
    assert volume == pytest.approx((rain * true_areas(fine)).sum(), rel=2e-3)


@pytest.mark.parametrize("name", EUROPE)
def test_whole_blocks_get_the_mean_of_their_own_cells(name):
    grid = EUROPE[name].part(slice(16), slice(20))
    values = np.random.default_rng(0).normal(size=(2, *grid.shape))
    areas = np.broadcast_to(grid.areas, grid.shape)
    sums, totals = (each.reshape(-1, 4, 4, 5, 4).sum((2, 4)) for each in (values * areas, areas))
    means = regridded(values, grid, grid.coarsened(4))
    np.testing.assert_allclose(means, sums / totals, atol=0.01)


@pytest.mark.parametrize("target", [lambert(step=15e3, shape=(30, 30)), WORLD])
def test_land_takes_no_part_in_the_values_at_sea(target):
    grid = EUROPE["rotated"]
    sea = regridded(np.where(grid.places[1] < 10.3, 5.0, np.nan), grid, target)
    longitude = (np.broadcast_to(target.places[1], target.shape) + 180) % 360 - 180
    assert np.isnan(sea[longitude > 10.3]).all()
    np.testing.assert_allclose(sea[reached(grid, target) & (longitude < 8.5)], 5)


@pytest.mark.parametrize("name", ["Lambert", "north pole", "Mercator date line"])
def test_a_resolution_in_degrees_is_the_box_round_the_cells_that_a_projected_grid_fills(name):
    grid = PLANES[name]
    box = at_resolution(grid, 2, "the data")
    assert box.matches(WORLD.around(reached(grid, WORLD)))
    assert box.periodic == (name == "north pole")


def test_a_cell_on_the_seam_of_a_curvilinear_ring_is_not_spread_along_its_row():
    latitude, longitude = np.meshgrid(np.arange(-75.0, 0, 4), np.arange(1.0, 360, 4), indexing="ij")
    ring = CurvilinearGrid.ordered(latitude + 2 * np.sin(np.radians(longitude)), longitude)[0]
    np.testing.assert_allclose(regridded(smooth(WORLD), WORLD, ring), smooth(ring), atol=0.03)
