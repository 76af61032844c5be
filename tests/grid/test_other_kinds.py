"""A grid that is not of latitudes and longitudes is one more class."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import climate_vit as cv
from climate_vit.data.conventions import axes
from climate_vit.grid import KINDS, Grid, LatLonGrid
from tests.conftest import SPLIT, TINY

SHEAR = 2.0  # degrees of latitude for each degree of longitude


@dataclass(frozen=True, eq=False)
class ShearedGrid(Grid):
    """Its rows climb towards the east, so that areas vary along both axes."""

    plane: LatLonGrid

    dims = ("y", "x")

    @property
    def places(self):
        y, x = self.plane.places
        return np.broadcast_arrays(y + SHEAR * x, x)

    @property
    def areas(self):
        cosine = np.cos(np.radians(self.places[0]))
        return cosine / cosine.mean()

    @property
    def spacing(self):
        return self.plane.spacing

    def places_at(self, rows, columns):
        y, x = self.plane.places_at(rows, columns)
        return y + SHEAR * x, x

    def coarsened(self, side):
        return ShearedGrid(self.plane.coarsened(side))

    def locate(self, latitude, longitude):
        return self.plane.locate(latitude - SHEAR * longitude, longitude)

    def contains(self, latitude, longitude):
        return self.plane.contains(latitude - SHEAR * longitude, longitude)

    def covers_region(self, region):
        return False

    def part(self, rows, columns):
        return ShearedGrid(self.plane.part(rows, columns))

    def coordinates(self):
        latitude, longitude = self.places
        return {
            "y": (("y",), self.plane.latitude, {}),
            "x": (("x",), self.plane.longitude, {}),
            "latitude": (self.dims, latitude, {"units": "degrees_north"}),
            "longitude": (self.dims, longitude, {"units": "degrees_east"}),
        }

    def to_json(self):
        return {"kind": "sheared", "plane": self.plane.to_json()}

    @classmethod
    def from_json(cls, stored):
        return cls(LatLonGrid.from_json(stored["plane"]))

    def __str__(self):
        return f"sheared {self.plane}"


@pytest.fixture
def sheared_reader(monkeypatch):
    """All data is read as if it lay on a sheared grid."""
    read = axes._checked_layout

    def sheared(*arguments):
        layout = read(*arguments)
        return replace(layout, grid=ShearedGrid(layout.grid))

    monkeypatch.setattr(axes, "_checked_layout", sheared)
    monkeypatch.setitem(KINDS, "sheared", ShearedGrid)


@pytest.mark.usefixtures("sheared_reader")
def test_a_model_trains_forecasts_and_is_scored_on_another_kind_of_grid(weather, tmp_path):
    cv.train(weather, [*TINY, *SPLIT, "train.steps=4", "train.rollout=1"], out=tmp_path / "run")
    model = cv.Forecaster.load(tmp_path / "run")
    start, valid_time = "2020-01-26T00", "2020-01-26T06"

    forecast = model.rollout(weather, start, "6h").msl.squeeze()
    assert forecast.dims == forecast.latitude.dims == ("y", "x")

    squared = (forecast.values - weather.msl.sel(time=valid_time).values) ** 2
    by_cell = np.cos(np.radians(forecast.latitude.values))
    by_row = np.broadcast_to(by_cell.mean(1, keepdims=True), by_cell.shape)
    right, wrong = (np.average(squared, weights=areas) ** 0.5 for areas in (by_cell, by_row))
    scores = cv.evaluate(model, weather, start=start, lead="6h")
    rmse = scores.rmse.sel(variable="msl", region="all").isel(model=0).item()
    assert rmse == pytest.approx(right, rel=1e-5)
    assert rmse != pytest.approx(wrong, rel=1e-4)


def test_only_modules_that_name_the_latitude_longitude_kind_read_its_axes():
    package, readers = Path(cv.__file__).parent, []
    for path in package.rglob("*.py"):
        source = path.read_text()
        may_read = re.search(r"grid\W+(latitude|longitude)", source)
        if not may_read or "LatLonGrid" in source or "as_lat_lon" in source:
            continue
        for node in ast.walk(ast.parse(source)):
            is_axis = isinstance(node, ast.Attribute) and node.attr in ("latitude", "longitude")
            if is_axis and ast.unparse(node.value).endswith("grid"):
                readers.append(f"{path.relative_to(package)}:{node.lineno}")
    assert not readers
