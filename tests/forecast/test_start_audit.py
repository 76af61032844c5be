import numpy as np
import pytest

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.forecast.start_audit import StartAudit
from climate_vit.grid import Grid
from climate_vit.times import Calendar

GRID = Grid(np.linspace(-90, 90, 37), np.arange(72) * 5.0)
RANDOM = np.random.default_rng(0)
MOUNTAINS, WEATHER = RANDOM.standard_normal(GRID.shape), RANDOM.standard_normal((4, *GRID.shape))
T2M, RAIN = Channel("t2m", None, "K"), Channel("tp6h", None, "m")


def notes(channel, states, climate, std, grid=GRID):
    audit = StartAudit([channel], grid, np.array([std]), np.array([True]), Calendar())
    audit.check(states[:, None], climate[None, None], np.arange(len(states)), "a.nc")
    return audit.notes()


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda maps: maps[:, ::-1], "better upside down. "),
        (lambda maps: np.roll(maps, 36, -1), "better shifted by half a globe. "),
        (lambda maps: np.roll(maps[:, ::-1], 36, -1), "upside down and shifted"),
    ],
)
def test_a_misplaced_start_is_named_and_a_heat_wave_is_not(damage, finding):
    climate = 280 + 3 * MOUNTAINS
    assert notes(T2M, climate + 2 * WEATHER + 15, climate, 2) == []
    (note,) = notes(T2M, damage(climate + 2 * WEATHER), climate, 2)
    assert "a.nc: at 4 starts from 1970-01-01T00 on, t2m fits" in note
    assert finding in note


def test_a_smooth_field_is_found_upside_down_by_its_contrast():
    climate = np.broadcast_to(280 + GRID.latitude[:, None] / 9, GRID.shape)
    (note,) = notes(T2M, (climate + 2 * WEATHER)[:, ::-1], climate, 2)
    assert "upside down" in note


@pytest.mark.parametrize(
    ("channel", "mean", "std", "wrong", "finding"),
    [
        (Channel("r", 850.0, "%"), 60, 15, lambda maps: maps / 100, "x 100,"),
        (RAIN, 2e-3, 1e-3, lambda maps: maps * 1000, "x 0.001,"),
        (Channel("u10", None, "m s**-1"), 2, 5, lambda maps: maps * 3.6, "x 0.277778,"),
        (Channel("mine", None, "K"), 280, 4, lambda maps: maps - 273.15, "+273.15,"),
    ],
)
def test_another_unit_is_named(channel, mean, std, wrong, finding):
    climate = np.full(GRID.shape, float(mean))
    assert notes(channel, climate + std * WEATHER, climate, std) == []
    (note,) = notes(channel, wrong(climate + std * WEATHER), climate, std)
    assert finding in note


def test_a_constant_start_is_refused_unless_it_is_dry():
    flat = np.zeros((1, *GRID.shape))
    with pytest.raises(cv.InputError, match=r"a\.nc: t2m is 280 K everywhere"):
        notes(T2M, flat + 280, 280 + MOUNTAINS, 2)
    with pytest.raises(cv.InputError, match="tp6h"):
        notes(RAIN, flat + 1e-3, 1e-3 * abs(MOUNTAINS), 2e-3)
    assert notes(RAIN, flat - 1e-9, 1e-3 * abs(MOUNTAINS), 2e-3) == []


@pytest.mark.parametrize(
    ("name", "training"),
    [
        ("era5-europe/era5_202*.nc", "2020"),
        ("era5-global", "2025-12"),
        ("gfs-global", "2021-02"),
        ("era5-rain/summer_2023.nc", "2023-06"),
        ("era5-rain/week", "2023-09"),
    ],
)
def test_no_real_start_raises_an_alarm(real_data, name, training):
    fields = cv.open_fields(real_data / name).load()
    grid = Grid(fields.latitude.values, fields.longitude.values)
    for variable, array in fields.items():
        known = array.sel(time=training).values
        climate = known.mean(0)
        channel = Channel(variable, None, array.units)
        assert notes(channel, array.values, climate, (known - climate).std(), grid) == []
