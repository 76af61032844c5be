"""Training from a Zarr store where it lies gives the very model that its copy gives."""

import multiprocessing
import shutil
import signal
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

import cloudpickle
import lightning
import numpy as np
import pytest
import torch
import xarray as xr
import zarr
from torch.utils.data import DataLoader

import climate_vit as cv
from climate_vit.data import cache
from climate_vit.data.assembly.coarsening import CoarsenedDataset
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.prepared import storage
from climate_vit.data.prepared.copying import prepare
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.data.prepared.storage import WantedArray, choose_storage
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.errors import InputError, StoppedError
from climate_vit.parallel.group import SINGLE_PROCESS
from climate_vit.read_options import ReadOptions
from climate_vit.tasks.samples import Draw, Samples
from climate_vit.training.configuration import compose_config
from climate_vit.training.loop import loader
from climate_vit.training.train import run_training
from tests.atmosphere import atmosphere, saved
from tests.conftest import TINY
from tests.tasks.test_projection import forcings, run_of

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

GRID = (np.arange(36.0, 52.0), np.arange(0.0, 16.0))
KEYS = [*TINY, "train.steps=4"]
FORECAST = [*KEYS, "train.val_steps=2", "train.blend_steps=2"]
IN_PLACE, COPY = "data.in_place=true", "data.in_place=false"
NO_WORKERS = "train.workers=0"


def archive(times=60):
    """WeatherBench 2's names and axes, with °C, a mask, a hole, a gap, and rain to be summed."""
    made = atmosphere(("msl", "t2m", "z500", "z850", "sst"), GRID, times, freq="3h")
    levels = xr.DataArray([500, 850], dims="level", name="level")
    rain = 1e-3 * np.maximum((101_000 - made.msl) / 900, 0) ** 2
    fields = xr.Dataset(
        {
            "geopotential": xr.concat([made.z500, made.z850], levels),
            "2m_temperature": (made.t2m - 273.15).assign_attrs(units="degC"),
            "sea_surface_temperature": made.sst.where(made.longitude < 9),
            "total_precipitation_3hr": rain.assign_attrs(units="m"),
        }
    )
    fields["2m_temperature"][20, 5, 5] = np.nan
    return fields.drop_isel(time=30).transpose("time", "level", "longitude", "latitude")


def as_store(fields, path, times=1, version=2, shard=None, **encoded):
    def layout(field):
        shards = {"shards": (shard, *field.shape[1:])} if shard else {}
        return {"chunks": (times, *field.shape[1:]), **shards}

    encoding = {name: layout(field) | encoded.get(name, {}) for name, field in fields.items()}
    fields.to_zarr(path, zarr_format=version, encoding=encoding)
    return path


def as_anemoi(path, times=60):
    """All variables of a date in one chunk, north first, with one date declared missing."""
    made = atmosphere(("msl", "t2m", "z500", "z850"), GRID, times).sortby("latitude", False)
    data = np.stack([field.values.reshape(times, 1, -1) for field in made.values()], 1)
    data[30], dates = np.nan, made.time.values.astype("datetime64[s]")
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("data", data=data, chunks=(1, *data.shape[1:]), fill_value=np.nan)
    north, east = np.meshgrid(made.latitude, made.longitude, indexing="ij")
    axes = {"dates": dates, "latitudes": north.ravel(), "longitudes": east.ravel()}
    for name, values in (axes | {"mean": np.zeros(4)}).items():
        group.create_array(name, data=values)
    names = ["msl", "2t", "z_500", "z_850"]
    group.attrs.update({"variables": names, "frequency": "6h", "missing_dates": [str(dates[30])]})
    return path


PACKED = {"dtype": "int16", "scale_factor": 1.0, "add_offset": 34_000.0, "_FillValue": -32768}
LAYOUTS = {
    "WeatherBench 2": lambda path: as_store(archive(), path),
    "eight times a chunk": lambda path: as_store(archive(), path, 8, geopotential=PACKED),
    "sharded": lambda path: as_store(archive(), path, 2, 3, shard=16, geopotential=PACKED),
    "anemoi": as_anemoi,
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return {name: write(tmp_path_factory.mktemp("s") / "a.zarr") for name, write in LAYOUTS.items()}


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))


def dataset_of(paths, names=None, **keys):
    catalogue = open_catalogue(paths, ReadOptions.parse(keys))
    return GriddedDataset(catalogue, catalogue.pick(names, "variables"))


def assert_same_model(*runs):
    """The weights, and all that is fitted beside them."""
    first, second = (cv.load(run).stepper.state_dict() for run in runs)
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)


def assert_both_ways_agree(data, keys, folder, **keywords):
    cv.train(data, [*keys, IN_PLACE], out=folder / "in place", **keywords)
    assert not list(cache.root().rglob("fields.f32"))
    cv.train(data, [*keys, COPY], out=folder / "copy", **keywords)
    assert list(cache.root().rglob("fields.f32"))
    assert_same_model(folder / "in place", folder / "copy")


def assert_reads_its_copy(dataset):
    in_place = cloudpickle.loads(cloudpickle.dumps(InPlace.of(dataset, dataset.times)))
    random = np.random.default_rng(0)
    with prepare(dataset, dataset.times) as copy:
        assert in_place.shape == copy.shape
        for shape, channels in (((), 1), ((2, 3), copy.shape[1]), ((7,), 2)):
            rows = random.integers(copy.shape[0], size=shape)
            columns = random.permutation(copy.shape[1])[:channels].tolist()
            ours, theirs = in_place.read(rows, columns), copy.read(rows, columns)
            assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("keys", [{"region": [40, 48, 2, 12]}, {"resolution": 2.5}], ids=str)
def test_any_maps_in_any_order_are_those_of_the_copy(stores, layout, keys):
    names = None if layout == "anemoi" else ["z850", "z500", "t2m", "sst", "tp6h"]
    assert_reads_its_copy(dataset_of(stores[layout], names, **keys))


def test_block_means_are_those_of_the_copy(stores):
    fine = dataset_of(stores["eight times a chunk"])
    assert_reads_its_copy(CoarsenedDataset(fine.catalogue, fine.channels, fine.grid, 8))


def test_forcings_come_with_their_batch_and_a_truth_is_decoded_once(stores):
    dataset = dataset_of(stores["anemoi"], ["msl", "t2m"])
    array, (state, forcing) = InPlace.of(dataset, dataset.times), dataset.channels
    axes = dataset.times, dataset.step, 2, dataset.calendar
    samples = Samples(array, dataset.channels, [state], [forcing], *axes)
    batch = samples[Draw(dataset.times[[9, 2]], 2, np.ones(2, int), SINGLE_PROCESS.share(2))]
    for rows, is_held in (([[8, 9, 11], [4, 1, 2]], True), ([[9, 12]], False)):
        times, read_before = torch.tensor(dataset.times[rows]), array.seconds
        found = samples.forcings_of(batch)(times)
        assert (array.seconds == read_before) == is_held
        assert torch.equal(found, samples.forcings(times))
    first, read_before = samples.truth(batch, 2).zero_(), array.seconds
    assert torch.equal(samples.truth(batch, 2), batch.future[:, 1])
    assert (array.seconds, first.any()) == (read_before, False)


def test_preparing_ahead_copies_nothing_and_leaves_the_summary(stores):
    (folder,) = cv.prepare(stores["anemoi"], [IN_PLACE])
    assert [path.suffix for path in folder.iterdir() if path.stat().st_size] == [".npz"]
    assert cache.files_in("prepared")[1] == []


def test_both_ways_give_the_same_model(stores, tmp_path):
    keys = ["data.variables=[z500,z850,t2m]", "data.forcings=[sst]", "data.diagnostics=[tp6h]"]
    keys += ["data.region=[38,50,2,14]", "train.rollout=2", NO_WORKERS]
    assert_both_ways_agree(stores["eight times a chunk"], [*FORECAST, *keys], tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        ("anemoi", ["train.rollout=3", "train.replay=8"]),
        ("sharded", ["model=stormer", "train.workers=2", "train.blend_steps=null"]),
        ("WeatherBench 2", ["trainer.devices=2"]),
    ],
)
def test_with_workers_and_devices_too(stores, layout, keys, tmp_path):
    assert_both_ways_agree(stores[layout], [*FORECAST, *keys], tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("task", ["downscale", "coarsen", "interpolate", "project"])
def test_each_task_with_inputs_gives_the_same_model(stores, task, tmp_path):
    data, inputs, keys = stores["eight times a chunk"], None, [f"task={task}"]
    if task == "downscale":
        coarse = archive().coarsen(latitude=2, longitude=2).mean(keep_attrs=True)
        inputs = as_store(coarse, tmp_path / "coarse.zarr", 4)
    elif task == "coarsen":
        keys = ["task=downscale", "data.coarsen=2"]
    elif task == "interpolate":
        keys.append("data.input_step=6h")
    else:
        data, inputs = as_store(run_of("high"), tmp_path / "run.zarr", 8), tmp_path / "high.csv"
        forcings("high").to_csv(inputs)
    assert_both_ways_agree(data, [*KEYS, *keys], tmp_path, inputs=inputs)


@pytest.mark.long
def test_spawned_workers_read_a_store_and_a_series_beside_it(stores, tmp_path, monkeypatch):
    days = np.array(["2019-12-01", "2020-01-01", "2020-02-01"], "datetime64[ns]")
    co2 = xr.Dataset({"co2": ("time", [410.0, 411, 413], {"units": "ppm"})}, {"time": days})
    data = [stores["anemoi"], saved(co2, tmp_path / "co2.nc")]
    spawning = partial(DataLoader, multiprocessing_context=multiprocessing.get_context("spawn"))
    keys = [*FORECAST, "data.forcings=[co2]", "train.workers=1"]
    with monkeypatch.context() as patch:
        patch.setattr(loader, "DataLoader", spawning)
        cv.train(data, [*keys, IN_PLACE], out=tmp_path / "in place")
    cv.train(data, [*keys, COPY], out=tmp_path / "copy")
    assert_same_model(tmp_path / "in place", tmp_path / "copy")


def train_with_event(store, keys, run, event):
    """`event` happens after the first update."""
    updates = count()

    def after_update(*_):
        if not next(updates):
            event()

    callback = lightning.pytorch.callbacks.LambdaCallback(on_train_batch_end=after_update)
    run_training(store, compose_config(keys), run, callbacks=[callback])


@pytest.mark.long
def test_a_run_continues_in_either_way(stores, tmp_path):
    store, keys, run = stores["anemoi"], [*FORECAST, "train.steps=20"], tmp_path / "stopped"
    for way in (IN_PLACE, COPY):
        with pytest.raises(StoppedError):
            train_with_event(store, [*keys, way], run, partial(signal.raise_signal, signal.SIGTERM))
    cv.train(store, [*keys, IN_PLACE], out=run)
    cv.train(store, keys, out=tmp_path / "unbroken")
    assert_same_model(run, tmp_path / "unbroken")


def chunks_of(folder):
    return [path for path in folder.rglob("[0-9]*") if path.is_file()]


def remove(folder):
    for chunk in chunks_of(folder):
        chunk.unlink()


def overwrite(folder):
    for chunk in chunks_of(folder):
        chunk.write_bytes(chunks_of(folder)[0].read_bytes())


@pytest.mark.parametrize(
    ("layout", "array", "fault", "workers"),
    [
        ("sharded", "2m_temperature", remove, 0),
        pytest.param("WeatherBench 2", "geopotential", remove, 1, marks=pytest.mark.long),
        pytest.param("WeatherBench 2", "geopotential", overwrite, 1, marks=pytest.mark.long),
        pytest.param("WeatherBench 2", "", shutil.rmtree, 1, marks=pytest.mark.long),
    ],
)
def test_a_store_that_changes_under_a_run_stops_it(layout, array, fault, workers, tmp_path):
    store = LAYOUTS[layout](tmp_path / "a.zarr")
    keys = [*FORECAST, "train.steps=40", IN_PLACE, f"train.workers={workers}"]
    with pytest.raises(InputError, match=r"^\S*a\.zarr was changed or removed while"):
        train_with_event(store, keys, tmp_path / "run", partial(fault, store / array))
    assert not multiprocessing.active_children()


def test_chunks_that_vanish_without_a_trace_give_no_fill_values(tmp_path):
    """Chunks that are links, as in git-annex: their folder does not change when a target goes."""
    store, annex = LAYOUTS["eight times a chunk"](tmp_path / "a.zarr"), tmp_path / "annex"
    annex.mkdir()
    for chunk in chunks_of(store / "2m_temperature"):
        chunk.symlink_to(chunk.rename(annex / chunk.name))
    keys = [*FORECAST, IN_PLACE, NO_WORKERS]
    with pytest.raises(InputError, match=r"t2m at 2020-01.* other values than when it was audited"):
        train_with_event(store, keys, tmp_path / "run", partial(shutil.rmtree, annex))


def test_waiting_is_told_as_a_share_of_the_time(monkeypatch, capsys):
    now, array = [0.0], SimpleNamespace(seconds=50.0)
    monkeypatch.setattr(loader, "time", SimpleNamespace(monotonic=lambda: now[0]))
    wait = loader.DataWait([array])
    now[0], array.seconds = 100, 140
    wait.begin_updates()
    now[0], array.seconds, wait.for_workers = 500, 160, 100
    for tell in (wait.warn_if_long, wait.warn_if_long, wait.report):
        tell()
    told = capsys.readouterr().err
    assert told.count("has waited for data 30% of the time") == 1
    assert "30.0% of the time, or 42.0% with its set-up" in told


@contextmanager
def disk(large=10**12, free=10**12):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "LARGE_COPY", large)
        patch.setattr(storage, "free_space", lambda _: free)
        yield


def choices(*datasets, asked=None):
    return choose_storage([WantedArray(each, each.times, asked) for each in datasets])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_store_stays_in_place_when_its_copy_is_large_or_does_not_fit(stores, layout):
    whole, corner = dataset_of(stores[layout]), dataset_of(stores[layout], region=[40, 44, 0, 4])
    for dataset, limits, in_place, reason in (
        (whole, {}, False, "small"),
        (whole, {"large": 1}, True, "large"),
        (whole, {"free": 1}, True, "would not fit"),
        (corner, {"large": 1}, False, "10 times as many values"),
        (corner, {"free": 1}, True, "would not fit"),
    ):
        with disk(**limits):
            (chosen,) = choices(dataset)
            assert (chosen.in_place, reason in chosen.text) == (in_place, True)
            assert choices(dataset, asked=not in_place)[0].in_place != in_place


def test_long_chunks_are_copied_and_a_finished_copy_is_used(stores, tmp_path):
    long = dataset_of(as_store(archive(), tmp_path / "long.zarr", times=20))
    copied = dataset_of(stores["anemoi"])
    with prepare(copied, copied.times), disk(large=1, free=1):
        first, second = choices(long, copied)
    assert (first.in_place, second.in_place) == (False, False)
    assert "holds 20 times" in first.text


def test_files_that_must_be_copied_get_the_room(stores, tmp_path):
    store, files = dataset_of(stores["sharded"]), dataset_of(saved(archive(), tmp_path / "a.nc"))
    with disk(free=1.5 * choices(files)[0].copy.size):
        assert not choices(store)[0].in_place
        assert [each.in_place for each in choices(store, files)] == [True, False]


def test_the_key_is_refused_for_other_files(command, weather_file, tmp_path):
    result = command("train", weather_file, IN_PLACE, "--out", tmp_path / "run")
    assert result.status == 2
    assert "weather.nc is a NetCDF file" in result.err
    assert not (tmp_path / "run").exists()


def test_a_dry_run_says_which_way_and_why(stores):
    with disk(large=1):
        estimate = cv.plan_training(stores["anemoi"], KEYS)
    assert estimate.cache_disk == 0
    assert "in place, without a copy of" in estimate.text
    assert "since that would be large" in estimate.text
    assert not cache.root().exists()
