"""The Earth-like planet's file, with a standard atmosphere in the place of the model."""

import numpy as np
import pytest
import xarray as xr
from planets import earth
from planets.levels import Columns

SETTINGS = earth.Settings(levels=[500, 850], spin_up=3, seed=0)
SIGMA = np.array([0.025, 0.095, 0.2, 0.34, 0.51, 0.685, 0.835, 0.95])
GRAVITY, EXPONENT = 9.80665, 0.190263


class Standard:
    """The ICAO troposphere over a slope. Its `u` counts the hours since 2001 began."""

    source = "the standard atmosphere"
    latitude, longitude = np.linspace(-60, 60, 4), np.arange(6) * 60.0
    ground = GRAVITY * np.linspace(0, 4000, 24).reshape(4, 6)
    land = np.ones((4, 6))

    def __init__(self, start, _seed, stop=None):
        self.state, self.stop = [(start - earth.FIRST_TIME) / np.timedelta64(1, "h")], stop

    def advance(self):
        self.state = [self.state[0] + 6]
        if self.state[0] == self.stop:
            raise KeyboardInterrupt
        surface = 101325 * (1 - 0.0065 * self.ground / GRAVITY / 288.15) ** (1 / EXPONENT)
        t = 288.15 * (SIGMA[:, None, None] * surface / 101325) ** EXPONENT
        maps = {"z": GRAVITY * (288.15 - t) / 0.0065, "t": t, "u": 0 * t + self.state[0]}
        maps |= {"v": 0 * t, "q": 0 * t, "sp": surface, "t2m": t[-1], "tp6h": 0 * surface}
        return Columns(SIGMA, self.ground, maps)


def test_levels_and_sea_level_are_those_of_the_tables_even_under_mountains():
    fields = Standard(earth.FIRST_TIME, 0).advance().on_levels([500, 850, 1000])
    heights, temperatures = [5574.4, 1457.3, 110.9], [251.92, 278.68, 287.43]
    assert np.abs(fields["z"].T / GRAVITY - heights).max() < 25
    assert np.abs(fields["t"].T - temperatures).max() < 0.2
    assert np.abs(fields["msl"] - 101325).max() < 20


@pytest.mark.parametrize("stop", [-24, 300])
def test_an_interrupted_run_continues_to_the_same_file(tmp_path, stop):
    out = tmp_path / "earth.nc"
    with pytest.raises(KeyboardInterrupt):
        earth.simulate(out, 23, SETTINGS, lambda start, seed: Standard(start, seed, stop))
    assert not out.exists()
    with pytest.raises(SystemExit, match='"seed": 0'):
        earth.simulate(out, 23, earth.Settings([500, 850], 3, seed=1), Standard)
    earth.simulate(out, 23, SETTINGS, Standard)
    assert list(tmp_path.iterdir()) == [out]
    data = xr.load_dataset(out)
    hours = (data.time - earth.FIRST_TIME) / np.timedelta64(1, "h")
    assert hours.values.tolist() == data.u[:, 0, 0, 0].values.tolist() == list(range(0, 552, 6))


def test_the_file_is_read_as_simulated(tmp_path, command):
    earth.simulate(tmp_path / "earth.nc", 2, SETTINGS, Standard)
    said = command("inspect", tmp_path / "earth.nc").out
    for word in ("imulated", "850", "tp6h", "lsm"):
        assert word in said
