"""Laws that hold on every kind of grid."""

import json
import pickle

import numpy as np
import pyproj
import pytest

from climate_vit.grid import CurvilinearGrid, grid_from_json, parse_region
from tests.grid.kinds import AWKWARD, EUROPE, curvilinear, lambert, stereographic

GRIDS = EUROPE | AWKWARD
every_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


@every_grid
def test_a_point_is_located_where_it_was_taken(grid):
    rows, columns = np.random.default_rng(0).uniform(0, np.subtract(grid.shape, 1), (200, 2)).T
    *found, inside = grid.locate(*grid.places_at(rows, columns))
    np.testing.assert_allclose(found, [rows, columns], atol=1e-5)
    assert inside.all()


@every_grid
def test_a_cell_reaches_half_way_to_the_next_and_the_antipodes_lie_outside(grid):
    rows, columns = np.array([-0.4, -0.6, 5, 5]), grid.shape[1] - np.array([5, 5, 0.6, 0.4])
    assert grid.contains(*grid.places_at(rows, columns)).tolist() == [True, False, True, False]
    latitude, longitude = grid.places
    *indexes, inside = grid.locate(*np.broadcast_arrays(-latitude, longitude + 180))
    assert np.isfinite(indexes[0]).all()
    assert np.isfinite(indexes[1]).all()
    assert not inside.any()


@every_grid
def test_a_stored_grid_is_the_same_grid(grid):
    stored = grid_from_json(json.loads(json.dumps(grid.to_json())))
    assert stored.matches(grid)
    assert stored.identity == grid.identity
    assert not stored.part(np.s_[1:], np.s_[:]).matches(grid.part(np.s_[:-1], np.s_[:]))


@every_grid
def test_a_grid_that_has_been_used_can_be_sent_to_another_process(grid):
    grid.locate(*grid.place_of([3], [4]))
    assert pickle.loads(pickle.dumps(grid)).matches(grid)


@every_grid
def test_a_block_is_found_again_and_every_other_cell_is_none(grid):
    rows, columns = grid.find_block(grid.part(np.s_[3:9], np.s_[20:31]))
    assert (rows.tolist(), columns.tolist()) == ([*range(3, 9)], [*range(20, 31)])
    assert not grid.has_block(grid.part(np.s_[::2], np.s_[::2]))


@every_grid
def test_a_coarse_cell_has_the_middle_and_the_area_of_its_block(grid):
    grid = grid.part(np.s_[:48], np.s_[:52])
    coarse = grid.coarsened(4)
    rows, columns, _ = grid.locate(*np.broadcast_arrays(*coarse.places))
    np.testing.assert_allclose([rows, columns], 4 * np.indices((12, 13)) + 1.5, atol=1e-4)
    blocks = np.broadcast_to(grid.areas, grid.shape).reshape(12, 4, 13, 4).mean((1, 3))
    np.testing.assert_allclose(np.broadcast_to(coarse.areas, (12, 13)), blocks, rtol=0.02)


@pytest.mark.parametrize("name", ["Lambert", "stereographic", "Mercator", "Lambert date line"])
def test_areas_and_north_are_those_of_the_projection(name):
    grid = GRIDS[name]
    factors = pyproj.Proj(grid.projection.crs).get_factors(*grid.places[::-1])
    areas = 1 / factors.areal_scale
    np.testing.assert_allclose(grid.areas, areas / areas.mean(), rtol=1e-4)
    np.testing.assert_allclose(grid.north_angle, factors.meridian_convergence, atol=0.01)
    by_places = curvilinear(grid)
    np.testing.assert_allclose(by_places.areas, grid.areas, rtol=0.01)
    np.testing.assert_allclose(by_places.north_angle, grid.north_angle, atol=0.3)
    assert by_places.matches(grid)
    assert grid.matches(by_places)


def test_a_region_is_covered_only_if_all_of_it_is():
    inner, outer = (parse_region(box, "region") for box in ("45,55,0,20", "45,75,0,20"))
    assert all(g.covers_region(inner) and not g.covers_region(outer) for g in EUROPE.values())
    assert stereographic((90, 0), step=150e3).covers_region(parse_region("arctic", "region"))


@pytest.mark.parametrize("cell", [(0, 0), (5, 7), (47, 55)])
def test_the_part_round_one_cell_has_cells_of_the_same_size(cell):
    grid, wanted = EUROPE["curvilinear"], np.zeros((48, 56), bool)
    wanted[cell] = True
    part = grid.around(wanted)
    assert part.shape == (2, 2)
    assert part.contains(*grid.places_at(*np.add(cell, 0.4)))


def test_longitudes_run_on_across_the_date_line():
    for name in ("Lambert date line", "Mercator date line", "curvilinear date line"):
        assert 140 < AWKWARD[name].extent.west < 180 < AWKWARD[name].extent.east < 220


@pytest.mark.parametrize("mirror", [np.s_[::-1], np.s_[:, ::-1]])
def test_mirrored_places_give_the_same_grid(mirror):
    latitude, longitude = lambert().places
    grid, rows, columns = CurvilinearGrid.ordered(latitude[mirror], longitude[mirror])
    assert grid.matches(lambert())
    np.testing.assert_array_equal(latitude[mirror][rows][:, columns], latitude)
