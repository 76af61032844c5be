"""Tables with a row for each year, as people and spreadsheets save them."""

import numpy as np
import pytest

from climate_vit.data.assembly.yearly_forcings import forcings_in, read_forcings
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.errors import InputError
from climate_vit.grid import LatLonGrid
from climate_vit.read_options import ReadOptions

GRID = LatLonGrid(np.array([-30.0, 30.0]), np.array([0.0, 180.0]))


def read(path):
    catalogue = open_catalogue(path, ReadOptions())
    return read_forcings(catalogue, forcings_in(catalogue, None), GRID)


@pytest.mark.parametrize(
    "text",
    [
        "year,aerosol,co2\n1850,-0.5,1284.25\n1851,-0.25,1285.5\n",
        "\ufeffYear;aerosol;co2\r\n1850;-0,5;1284,25\r\n1851;-0,25;1285,5\r\n;;\r\n",
        'Forcings, version 2\n\nyear,aerosol,co2\n"1,850",-0.5,"1,284.25"\n"1,851",-.25,1285.5',
        "# year\taerosol (W/m2)\tco2 [ppm]\n1851.5\t\u22120.25\t1285.5\n1850.5\t-5E-1\t1284.25\n",
        ",aerosol,co2\n1850,-0.5,1284.25\n1851,-0.25,1285.5\n1851,-0.25,1285.5\n",
        ",co2,year,aerosol\n0,1284.25,1850,-0.5\n1,1285.5,1851,-0.25\n",
        "date,aerosol,co2\n,W/m2,ppm\n01/07/1850,-0.5,1284.25\n1851-12-31,-0.25,1285.5\n",
        "scenario,year,aerosol,co2,\nlow,1850,-0.5,1284.25,\nlow,1851,-0.25,1285.5,\n# the end\n",
    ],
)
def test_a_table_gives_the_same_values_however_it_is_saved(tmp_path, text):
    (tmp_path / "forcing.csv").write_text(text, newline="")
    forcings = read(tmp_path / "forcing.csv")
    assert [channel.name for channel in forcings.channels] == ["aerosol", "co2"]
    assert forcings.years.tolist() == [1850, 1851]
    assert forcings.means.tolist() == [[-0.5, 1284.25], [-0.25, 1285.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1850,0.1\n1851,0.2\n", "no header with a column 'year'"),
        ("forcing,1850,1851\nco2,0.1,0.2\n", "a row for each year"),
        ("year,co2\n1850,0.1\n1851,0.2x\n", "line 3: '0.2x' in the column 'co2' is no number"),
        ("year,co2,aerosol\n1850,0.1,(0.4)\n", "in the column 'aerosol' is no number"),
        ("year,co2\n1850,0.1\nmean,0.1\n", "line 3: 'mean' in the column 'year' is no year"),
        ("year,co2\n1850,0.1\n1850,0.2\n", "several rows for the year 1850"),
        ("year,co2,CO2\n1850,0.1,284\n", "two columns named CO2"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "forcing.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "forcing.csv")


def test_an_empty_cell_or_a_missing_row_is_not_filled_in(tmp_path):
    (tmp_path / "forcing.csv").write_text("year,a,b\n1850,1,2\n1851,2,\n1852,2,-999\n1854,4,5\n")
    with pytest.raises(InputError, match="lacks a, b in 1851, 1852, 1853"):
        read(tmp_path / "forcing.csv")
