import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climate_vit.grid import NAMED, Grid, LatLonGrid, grid_from_json, parse_region
from climate_vit.grid.interpolation import Interpolator

GLOBE = LatLonGrid(np.arange(-90, 91, 2.5), np.arange(0, 360, 2.5))
EUROPE = GLOBE.around(GLOBE.in_region(NAMED["europe"]))


def row_areas(latitude):
    return LatLonGrid(latitude, np.zeros(1)).areas.ravel()


def test_rows_at_a_pole_weigh_their_half_cell():
    assert row_areas(np.array([-90.0, 0.0, 90.0])) == pytest.approx(
        1.5 * np.array([1 - 0.5**0.5, 2**0.5, 1 - 0.5**0.5])
    )


def test_a_regional_grid_does_not_reach_to_the_poles():
    latitude = np.arange(40.0, 61.0)
    cosine = np.cos(np.deg2rad(latitude))
    assert row_areas(latitude) == pytest.approx(cosine / cosine.mean())


@given(st.integers(-180, 359), st.integers(2, 30), st.randoms())
def test_the_order_and_convention_of_longitudes_do_not_matter(west, count, random):
    longitude = west + 2.5 * np.arange(count)
    respelt = (longitude + 180) % 360 - 180
    random.shuffle(respelt)
    grid, _, columns = LatLonGrid.ordered(np.zeros(1), respelt)
    assert np.diff(grid.longitude) == pytest.approx(2.5)
    assert respelt[columns] % 360 == pytest.approx(longitude % 360)
    assert not grid.periodic


def test_a_region_across_longitude_zero_includes_its_edges():
    assert EUROPE.shape == (17, 23)
    assert EUROPE.extent == (35, 75, -12.5, 42.5)
    assert GLOBE.in_region(parse_region("[0,10,170,-170]", "x")).sum() == 5 * 9


def test_a_crop_across_the_seam_is_a_block_of_the_globe_and_a_thinned_globe_is_none():
    rows, columns = GLOBE.find_block(EUROPE)
    assert (rows[0], columns[0], columns[-1]) == (50, 139, 17)
    assert not GLOBE.has_block(GLOBE.part(slice(None), slice(None, None, 2)))
    assert GLOBE.covers(EUROPE)
    assert not EUROPE.covers(GLOBE)


def test_the_nearest_cell_may_lie_across_the_seam_but_not_outside_the_grid():
    assert GLOBE.place_of(*GLOBE.nearest_cell(51.5, -0.1)) == (52.5, 0)
    assert EUROPE.place_of(*EUROPE.nearest_cell(34, 347)) == (35, -12.5)
    assert EUROPE.nearest_cell(33, 0) is None


@pytest.mark.parametrize("weighted", [True, False])
def test_sums_by_row_equal_sums_by_cell(weighted):
    regions, values = list(NAMED.values()), np.random.default_rng(0).random((2, GLOBE.size))
    by_row, by_cell = (kind.region_sums(GLOBE, regions, weighted) for kind in (LatLonGrid, Grid))
    assert by_row(values) == pytest.approx(by_cell(values))
    assert by_row.totals == pytest.approx(by_cell.totals)


def test_a_stored_grid_reads_back():
    assert grid_from_json(json.loads(json.dumps(EUROPE.to_json()))).identity == EUROPE.identity


def test_a_point_that_misses_a_cell_only_by_rounding_can_snap_to_it():
    values = np.full(EUROPE.shape, np.nan)
    values[2, 5] = 7
    point = np.array([40.001]), np.array([-0.001])
    assert Interpolator(EUROPE, *point, snap=True).bilinear(values) == 7
    assert np.isnan(Interpolator(EUROPE, *point).bilinear(values))
