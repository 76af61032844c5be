"""Charts, points and tracks on projected and curvilinear grids."""

import cartopy.crs as ccrs
import numpy as np
import pytest
from matplotlib.quiver import Barbs
from pyproj import Geod

import climate_vit as cv
from climate_vit.charts.domain import Domain
from climate_vit.grid import parse_region
from tests.grid.kinds import AWKWARD, EUROPE, lambert, projected, stereographic
from tests.smooth_weather import as_dataset, sampled, weather_at
from tests.storms import great_circle_km

AUSTRALIA = {"grid_north_pole_latitude": 60.31, "grid_north_pole_longitude": 141.38}
GRIDS = EUROPE | AWKWARD
GRIDS["rotated seam"] = projected("rotated_latitude_longitude", (-25, 145), 0.9, **AUSTRALIA)
GRIDS["Lambert origin"] = lambert((54, 3), 25e3, meridian=3.0, parallels=(54.0, 54.0))
del GRIDS["latitude-longitude"]


def lows(grid, path, size=350):
    distances = np.stack([great_circle_km(*place, *grid.places) for place in path])
    return 101_000 - 3000 * np.exp(-((distances / size) ** 2) / 2)


@pytest.mark.parametrize("name", GRIDS)
def test_a_map_has_the_grids_shape_with_values_and_coasts_at_their_places(name):
    grid = GRIDS[name]
    domain = Domain(grid, coasts=True)
    mesh = domain.resampled(grid, weather_at(*grid.places, 0)["t2m"], smooth=True)
    places = ccrs.PlateCarree().transform_points(
        domain.projection, *np.meshgrid(domain.x, domain.y)
    )
    expected = weather_at(places[..., 1], places[..., 0], 0)["t2m"]
    np.testing.assert_allclose(mesh[domain.inside], expected[domain.inside], atol=0.01)
    if "curvilinear" not in name:
        assert domain.inside.all()
        assert domain.aspect == pytest.approx((grid.shape[0] - 1) / (grid.shape[1] - 1), rel=1e-3)
    steps = np.hypot(*np.diff(domain.coastlines, axis=0).T)
    assert np.isfinite(steps).mean() > 0.5
    assert np.nanmax(steps) < np.ptp(domain.x) / 4


def test_a_region_is_a_rectangle_of_the_grids_own_projection():
    grid, region = EUROPE["Lambert"], parse_region("45,52,0,15", "")
    domain = Domain(grid, region, coasts=False)
    assert domain.projection == Domain(grid, coasts=False).projection
    corners = domain.project(np.array([[45, 0], [45, 15], [52, 0], [52, 15]]))
    np.testing.assert_allclose(corners[:, 0].min(), domain.x[0], atol=100)
    np.testing.assert_allclose(corners[:, 1].max(), domain.y[-1], atol=100)
    with pytest.raises(cv.InputError, match=r"outside the grid, 48x56 \(Lambert"):
        Domain(grid, parse_region("ausnz", ""), coasts=False)


@pytest.mark.parametrize("name", ["rotated", "north pole", "Lambert date line", "curvilinear"])
def test_barbs_point_with_the_true_wind_and_the_low_is_marked_at_its_place(name):
    grid = GRIDS[name]
    centre = grid.place_of(30, 20)
    fields = sampled(grid, 1).assign(msl=as_dataset(grid, {"msl": lows(grid, [centre])}).msl)
    axes = cv.plot(fields, variables="wind10m,msl")["analysis-wind10m"].axes[0]
    (barbs,) = (each for each in axes.collections if isinstance(each, Barbs))
    pixels = barbs.get_offset_transform().transform(barbs.get_offsets())
    x, y = axes.transData.inverted().transform(pixels).T
    nudge = 1e-6 * np.ptp(axes.get_xlim())
    here, ahead = (
        ccrs.PlateCarree().transform_points(axes.projection, x + n * barbs.u, y + n * barbs.v).T[:2]
        for n in (0, nudge)
    )
    bearing, *_ = Geod(ellps="sphere").inv(*here, *ahead)
    true = weather_at(here[1], here[0], 0)
    off = (bearing - np.degrees(np.arctan2(true["u10"], true["v10"])) + 180) % 360 - 180
    assert np.abs(off).max() < 1
    (low,) = (text.get_position() for text in axes.texts if text.get_text() == "L")
    longitude, latitude = ccrs.PlateCarree().transform_point(*low, axes.projection)
    assert great_circle_km(latitude, longitude, *centre) < 30


@pytest.mark.parametrize("name", GRIDS)
def test_points_have_the_true_values_and_winds(name):
    grid = GRIDS[name]
    indexes = np.array([0.0, 23.7, 40.2]), np.array([0.0, 27.4, 3.5])
    latitude, longitude = grid.places_at(*indexes)
    at = {str(n): place for n, place in enumerate(zip(latitude, longitude, strict=True))}
    table = points_without_pictures(sampled(grid, 1), at)
    for variable, expected in weather_at(latitude, longitude, 0).items():
        np.testing.assert_allclose(table[variable], expected, rtol=1e-6, atol=0.02)


def points_without_pictures(fields, at):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("climate_vit.products.points.meteogram", lambda *_: None)
        return cv.points(fields, at).table.pivot_table("value", "name", "variable")


def test_the_wind_at_a_pole_between_four_cells_does_not_cancel_out():
    fields = sampled(stereographic((-90, 0), pole=-90.0), 1)
    assert points_without_pictures(fields, "90S,0").wind10m.item() == pytest.approx(20, abs=0.01)


def test_a_place_in_the_box_round_a_grid_but_beside_the_grid_is_refused():
    grid = EUROPE["Lambert"]
    with pytest.raises(cv.InputError, match="lies outside the grid"):
        cv.points(sampled(grid, 1), {"corner": (grid.extent.south + 1, grid.extent.west + 1)})


@pytest.mark.parametrize("name", ["north pole", "Mercator date line", "curvilinear"])
def test_a_low_is_followed_across_the_pole_and_the_date_line(name):
    grid = GRIDS[name]
    path = np.column_stack(grid.places_at(np.linspace(16.3, 32, 5), np.linspace(18.4, 36, 5)))
    found = cv.track(as_dataset(grid, {"msl": lows(grid, path)}), tuple(path[0])).table
    assert great_circle_km(found.latitude, found.longitude, *path.T).max() < 3
    np.testing.assert_allclose(found.msl, 98_000, atol=5)


def test_of_the_many_minima_in_a_low_on_a_fine_grid_the_deepest_is_its_centre():
    grid = lambert(step=5e3, shape=(120, 120))
    noise = np.random.default_rng(0).normal(0, 25, grid.shape)
    pressure = lows(grid, [(50, 10)], size=150) + noise
    (fix,) = cv.track(as_dataset(grid, {"msl": pressure}), (49.5, 9.5)).table.itertuples()
    assert great_circle_km(fix.latitude, fix.longitude, 50, 10) < 25
    assert fix.msl <= pressure.min() + 0.1
