"""Projection, on a simulated planet with an upper and a deep ocean, and aerosols in its north."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.options.predict import PredictOptions
from climate_vit.read_options import ReadOptions

KEYS = ["task=project", "train.steps=1", "model.width=16", "model.depth=2"]
YEARS = np.arange(1850, 2101)
LATITUDE, LONGITUDE = np.array([-67.5, -22.5, 22.5, 67.5]), np.arange(0.0, 360, 60)
PATTERN = np.outer([0.7, 0.6, 0.8, 1.6], [1.0, 1.2, 1.1, 0.9, 0.8, 1.0])
NORTH = np.outer([0.7, 0.8, 1.3, 1.3], np.ones(6))


def forcings(scenario):
    """In W m-2. The scenarios part slowly after 2014, as the real ones do."""
    later = np.clip(YEARS - 2014, 0, None) / 86
    co2 = 2 * (np.minimum(YEARS - 1850, 164) / 164) ** 3 + 3 * later
    co2 = co2 + {"high": 3.5, "middle": 0.5, "low": -2.5}[scenario] * later**2
    aerosol = -np.exp(-(((YEARS - 2000) / 50) ** 2))
    volcanic = -2.0 * np.isin(YEARS, [1883, 1912, 1963, 1991])
    table = pd.DataFrame({"co2": co2, "aerosol": aerosol, "volcanic": volcanic}, YEARS)
    return table.assign(total=table.sum(axis=1)).rename_axis("year")


def warming(scenario):
    """(year, latitude, longitude), without variability. Its ocean is not the one assumed."""
    table = forcings(scenario)
    delayed = sum(
        share * table.ewm(alpha=1 / n, adjust=False).mean() for share, n in ((0.5, 6), (0.5, 150))
    )
    other = (delayed.co2 + delayed.volcanic).to_numpy()[:, None, None]
    return PATTERN * (other + NORTH * delayed.aerosol.to_numpy()[:, None, None])


def run_of(scenario, member=1):
    noise = 0.05 * np.random.default_rng(member).normal(size=(len(YEARS), 4, 6))
    maps = (280 + warming(scenario) + noise).astype("f4")
    times = xr.date_range("1850-07-01", periods=len(YEARS), freq="YS-JUL", calendar="noleap")
    return xr.Dataset(
        {"tas": (("time", "lat", "lon"), maps, {"units": "K"})},
        {"time": times, "lat": LATITUDE, "lon": LONGITUDE},
        {"variant_label": f"r{member}i1p1f1", "simulated": "true"},
    )


def error_of(projection, scenario):
    """The largest error in the mean map of 2080 to 2100."""
    found = projection.sel(time=slice("2080", "2100")).mean("time").values
    return np.abs(found - warming(scenario)[-21:].mean(0)).max()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """As CMIP has them: a file for each experiment and member."""
    folder = tmp_path_factory.mktemp("runs")
    for scenario in ("high", "middle", "low"):
        forcings(scenario).to_csv(folder / f"{scenario}.csv")
        for member in (1, 2):
            run = run_of(scenario, member)
            for name, years in (("historical", slice(165)), (scenario, slice(165, None))):
                piece = run.isel(time=years).assign_attrs(experiment_id=name)
                piece.to_netcdf(folder / f"tas_{name}_r{member}.nc")
    return folder


@pytest.fixture(scope="module")
def emulator(files):
    pieces = [*files.glob("tas_historical_*"), *files.glob("tas_high_*")]
    further = files / "tas_middle_r1.nc", [], files / "middle.csv"
    return cv.train(pieces, KEYS, inputs=files / "high.csv", also=[further], out=files / "model")


def saved(table, folder):
    table.to_csv(folder / "forcings.csv")
    return folder / "forcings.csv"


def test_members_and_scenarios_of_the_same_dates_train_one_model(emulator):
    assert len(emulator.steppers) == 3
    for stepper in emulator.steppers:
        assert "test" not in stepper.card.periods
        assert stepper.card.periods["train"].endswith("2085/2100")
        assert stepper.card.periods["val"].endswith("2020/2024,2050/2054,2080/2084")


def test_a_scenario_that_was_left_out_is_projected_with_the_oceans_delay(emulator, files):
    assert error_of(emulator.predict(files / "low.csv").t2m - 280, "low") < 0.1
    scores = cv.evaluate(files / "model", files / "tas_low_r1.nc", inputs=files / "low.csv")
    total = scores.nrmse_total.isel(region=0).squeeze()
    assert total.sel(model="regression") < 0.3 * total.sel(model="pattern_scaling")


def test_pattern_scaling_regresses_each_cell_on_the_years_total_forcing(files, tmp_path):
    run, keys = run_of("high"), [*KEYS, "data.train=1850/2089", "data.val=2090/2100"]
    cv.train(run, keys, inputs=files / "high.csv", out=tmp_path)
    slope, level = np.polyfit(
        forcings("high").total[:240], run.tas.values[:240].reshape(240, -1), 1
    )
    truth = run_of("low").tas.values[-21:]
    errors = (level + np.outer(forcings("low").total[-21:], slope)).reshape(truth.shape) - truth
    expected = np.average(errors.mean((0, 2)), weights=np.cos(np.deg2rad(LATITUDE)))
    scores = cv.evaluate(
        tmp_path, files / "tas_low_r1.nc", inputs=files / "low.csv", metrics=["bias"]
    )
    found = scores.bias.isel(region=0).sel(model="pattern_scaling").item()
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(("scenario", "last"), [("high", 2100), ("middle", 2100), ("low", 2014)])
def test_a_scenario_is_seen_as_far_as_its_forcings_were(emulator, tmp_path, scenario, last):
    rounded = saved(forcings(scenario).round(2), tmp_path)
    prediction = emulator.prediction(rounded, PredictOptions(), ReadOptions())
    assert prediction.periods["train"].startswith("1850/1869")
    assert prediction.periods["train"].endswith(f"/{last}")


def test_a_forcing_beyond_the_training_range_is_named(emulator, tmp_path, caplog):
    table = forcings("high")
    emulator.predict(saved(table, tmp_path))
    assert "beyond" not in caplog.text
    table.loc[2060:, ["aerosol", "total"]] -= 2
    emulator.predict(saved(table, tmp_path))
    assert "forcing aerosol is beyond its training range" in caplog.text
    assert "first in 2060" in caplog.text
    assert "forcing co2" not in caplog.text


def test_a_scenario_takes_the_years_before_it_from_the_history(emulator, files, tmp_path):
    whole = emulator.predict(files / "low.csv", start="2015/2100")
    table = forcings("low").loc[2015:].rename(columns=str.upper).iloc[::-1, ::-1]
    assert np.allclose(emulator.predict(saved(table, tmp_path)).t2m, whole.t2m, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop(columns="aerosol"), "lacks aerosol, which the model reads"),
        (lambda table: table.drop(1990), "lacks aerosol, co2, total, volcanic in 1990"),
        (lambda table: table.loc[2080:], "lacks the years 1850 to 2079"),
        (lambda table: table.assign(co2=2 * table.co2), "but its parts add up to"),
    ],
)
def test_forcings_that_would_mislead_are_refused(emulator, tmp_path, change, cause):
    with pytest.raises(cv.InputError, match=cause):
        emulator.predict(saved(change(forcings("low")), tmp_path))


def test_runs_that_do_not_fit_their_forcings_are_refused(files, tmp_path):
    high, out = files / "tas_high_r1.nc", tmp_path / "run"
    with pytest.raises(cv.InputError, match=r"is of high, and .* of low at the same dates"):
        cv.train([high, files / "tas_low_r1.nc"], KEYS, inputs=files / "high.csv", out=out)
    with pytest.raises(cv.InputError, match="lacks 2051, 2052, 2053 and 47 more"):
        cv.train(high, KEYS, inputs=saved(forcings("high").loc[:2050], tmp_path), out=out)
    with pytest.raises(cv.InputError, match="needs the forcings"):
        cv.train(high, KEYS, out=out)


def test_a_dry_run_counts_the_members(files):
    runs, keys = [*files.glob("tas_high_*")], [*KEYS, "train.ensemble=true"]
    assert str(cv.plan_training(runs, keys, inputs=files / "high.csv")).count("2085/2100") == 2


def as_concentrations(scenario):
    """Monthly series in other units, and without a total."""
    table = forcings(scenario).loc[YEARS.repeat(12)]
    series = {
        "co2": (284 * np.exp(table.co2 / 5.35), "ppm"),
        "so2": (-120 * table.aerosol, "Mt yr-1"),
        "aod": (-table.volcanic / 20, "1"),
    }
    return xr.Dataset(
        {name: ("time", v.to_numpy(), {"units": units}) for name, (v, units) in series.items()},
        {"time": xr.date_range("1850", periods=len(table), freq="MS", calendar="360_day")},
    )


def test_concentrations_give_monthly_maps_with_a_pattern_for_each_month(tmp_path):
    months = np.arange(12)[:, None, None]
    cycle, gain = 8 * np.cos(months * np.pi / 6), 1 + 0.3 * np.sin(months * np.pi / 6)
    maps = (280 + cycle + gain * warming("high")[:, None]).reshape(-1, 4, 6)
    maps += 0.05 * np.random.default_rng(0).normal(size=maps.shape)
    times = xr.date_range("1850", periods=len(maps), freq="MS", calendar="noleap")
    run = xr.Dataset(
        {"tas": (("time", "lat", "lon"), maps.astype("f4"), {"units": "K"})},
        {"time": times, "lat": LATITUDE, "lon": LONGITUDE},
        {"simulated": "true"},
    )
    model = cv.train(run, KEYS, inputs=as_concentrations("high"), out=tmp_path)
    found = model.predict(as_concentrations("middle"), start="2080/2100").t2m.values
    assert found.shape == (21 * 12, 4, 6)
    expected = 280 + cycle + gain * warming("middle")[-21:].mean(0)
    assert np.abs(found.reshape(21, 12, 4, 6).mean(0) - expected).max() < 0.25


def write_climatebench(folder, scenario):
    """Its files have integer years, no units, anomalies, a member axis, and aerosols as maps."""
    table = forcings(scenario)
    change = np.stack([run_of(scenario, member).tas.values - 280 for member in (1, 2)])
    dims, dries = ("member", "time", "lat", "lon"), np.array([1, -1, -1, 1])[:, None]
    outputs = xr.Dataset(
        {"tas": (dims, change), "pr": (dims, 1e-6 * dries * change), "pr90": (dims, 3e-6 * change)},
        {"member": [1, 2], "time": YEARS, "lat": LATITUDE, "lon": LONGITUDE, "quantile": 0.9},
    )
    outputs.lat.attrs["units"] = "degrees"
    outputs.pr90[0, :3] = np.nan
    emissions = -1e-11 * table.aerosol.to_numpy()[:, None, None] * NORTH**8
    inputs = xr.Dataset(
        {
            "CO2": ("time", 1000 * table.co2.to_numpy()),
            "CH4": ("time", 0.1 * (3 + table.volcanic.to_numpy())),
            "SO2": (("time", "latitude", "longitude"), emissions),
        },
        {"time": YEARS, "latitude": LATITUDE, "longitude": LONGITUDE},
    )
    for kind, whole in (("inputs", inputs), ("outputs", outputs)):
        whole.isel(time=slice(165)).to_netcdf(folder / f"{kind}_historical.nc")
        whole.isel(time=slice(165, None)).to_netcdf(folder / f"{kind}_{scenario}.nc")


def test_climatebenchs_files_train_and_score_as_they_come(tmp_path):
    for scenario in ("high", "middle", "low"):
        write_climatebench(tmp_path, scenario)
    first = {
        kind: [tmp_path / f"{kind}_historical.nc", tmp_path / f"{kind}_high.nc"]
        for kind in ("inputs", "outputs")
    }
    further = tmp_path / "outputs_low.nc", [], tmp_path / "inputs_low.nc"
    out, inputs = tmp_path / "run", tmp_path / "inputs_middle.nc"
    model = cv.train(first["outputs"], KEYS, inputs=first["inputs"], also=[further], out=out)
    assert len(model.steppers) == 4
    projected = model.predict(inputs)
    assert error_of(projected.tas_anomaly, "middle") < 0.1
    assert projected.pr_anomaly.isel(time=-1, latitude=1).max() < 0
    scores = cv.evaluate(out, tmp_path / "outputs_middle.nc", inputs=inputs)
    assert scores.nrmse_spatial.isel(region=0, model=0).sel(variable="tas_anomaly") < 0.02


def in_netcdf_forms(table):
    """Whole years; mid-years, as the IPCC's data has; and one cell, as `cdo fldmean` leaves."""
    series = table.to_xarray()
    dated = series.rename(year="time").assign_coords(time=run_of("low").time)
    return {
        "years": series,
        "mid-years": series.rename(year="time").assign_coords(time=YEARS + 0.5),
        "one cell": dated.expand_dims(lat=[0.0], lon=[0.0], axis=[1, 2]),
    }


@pytest.mark.parametrize("form", ["years", "mid-years", "one cell"])
def test_netcdf_series_give_what_the_table_gives(emulator, files, tmp_path, form):
    in_netcdf_forms(forcings("low"))[form].to_netcdf(tmp_path / "low.nc")
    first, second = (
        emulator.predict(f / n, start="2100") for f, n in ((files, "low.csv"), (tmp_path, "low.nc"))
    )
    assert np.allclose(first.t2m, second.t2m, atol=1e-5)
