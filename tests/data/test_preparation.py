import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_dataset
from climate_vit.data.assembly.start_times import complete_starts
from climate_vit.data.prepared.copying import prepare, remaining
from climate_vit.data.prepared.summary import summarise, summary_of
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.grid import LatLonGrid
from climate_vit.read_options import ReadOptions
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.data import producers


def record_of(data):
    catalogue = open_catalogue(data, ReadOptions())
    return GriddedDataset(catalogue, catalogue.channels)


def prepared_values(data):
    dataset = record_of(data)
    with prepare(dataset, dataset.times) as prepared:
        return np.array(prepared.open())


def summary(data, counted=slice(None)):
    dataset = record_of(data)
    flags = np.zeros(len(dataset.times), bool)
    flags[counted] = True
    return summarise(
        dataset,
        dataset.times,
        flags,
        lambda rows, columns: dataset.read(dataset.times[rows], columns),
    )


@pytest.fixture
def reads(monkeypatch):
    labels, original = [], Field.read
    monkeypatch.setattr(Field, "read", lambda f, **at: labels.append(f.label) or original(f, **at))
    return labels


def test_the_array_is_reused_until_a_file_changes(tmp_path, reads):
    data = atmosphere()
    path = saved(data, tmp_path / "a.nc")
    np.testing.assert_array_equal(prepared_values(path), data.to_array().transpose("time", ...))
    reads.clear()
    prepared_values(path)
    prepared_values(cv.open_fields(path))
    assert not reads

    before = path.stat()
    with netCDF4.Dataset(path, "a") as file:
        file["msl"][:] += 1
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    np.testing.assert_array_equal(prepared_values(path)[:, 0], data.msl + 1)


def test_a_rewritten_zarr_chunk_is_noticed(tmp_path):
    data = atmosphere().chunk(time=10)
    data.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    prepared_values(tmp_path)
    shutil.copyfile(tmp_path / "a.zarr/msl/0.0.0", tmp_path / "a.zarr/msl/1.0.0")
    np.testing.assert_array_equal(prepared_values(tmp_path)[10, 0], data.msl[0])


def test_an_edited_dataset_is_not_taken_for_its_files(tmp_path):
    fields = cv.open_fields(saved(atmosphere(), tmp_path / "a.nc"))
    original = prepared_values(fields)
    fields["t2m"] += 1
    np.testing.assert_array_equal(prepared_values(fields)[:, 1], original[:, 1] + 1)


def test_an_array_that_cannot_fit_is_refused_before_any_read(tmp_path, reads, monkeypatch):
    path = saved(atmosphere(), tmp_path / "a.nc")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(cv.InputError, match=r"needs .* free.*CLIMATE_VIT_CACHE"):
        prepared_values(path)
    assert not reads


def test_a_start_reads_only_the_files_that_it_needs(model, weather, tmp_path, reads):
    for day in range(7, 14):
        saved(weather.isel(time=slice(4 * day, 4 * day + 4)), tmp_path / f"{day:02}.nc")
    model.rollout(tmp_path, "2020-01-11T00", "1d")
    assert {label[-5:] for label in reads} == {"09.nc", "10.nc"}


@given(st.sets(st.integers(0, 40)), st.integers(1, 4), st.integers(1, 4))
def test_samples_are_exactly_the_unbroken_windows(present, history, steps):
    expected = [t for t in sorted(present) if set(range(t - history + 1, t + steps + 1)) <= present]
    starts = complete_starts(6 * np.array(sorted(present), dtype=int), 6, history, steps)
    assert (starts // 6).tolist() == expected


@pytest.mark.parametrize("cells", [1, 1000, 10**6])
def test_statistics_see_only_the_training_period_and_no_gap(cells, monkeypatch):
    monkeypatch.setattr("climate_vit.data.prepared.summary._BLOCK_CELLS", cells)
    data = atmosphere(["t2m"]).drop_isel(time=range(20, 30))
    data["t2m"][50:] += 20
    statistics = summary(data, slice(0, 50)).statistics
    values = data.t2m.values[:50].astype(float)
    weights = LatLonGrid(data.latitude.values, data.longitude.values).areas
    changes = np.delete(np.diff(values, axis=0), 19, axis=0)
    np.testing.assert_allclose(statistics.mean[0], values.mean(0), rtol=1e-12)
    assert statistics.std[0] == pytest.approx(np.sqrt((values.var(0) * weights).mean()))
    assert statistics.tendency_std[0] == pytest.approx(np.sqrt((changes**2 * weights).mean()))


def test_a_lasting_mask_and_its_fringe_are_told_from_stray_holes():
    data = atmosphere(["sst"])
    data["sst"][:, :3, :3] = np.nan
    data["sst"][::10, 3, 3] = np.nan
    data["sst"][40:43, 8, 8] = np.nan
    data["sst"][60] = np.nan
    found = summary(data)
    assert np.isnan(found.statistics.mean).sum() == 10
    assert np.flatnonzero(found.holes).tolist() == [40, 41, 42, 60]
    assert found.findings == [
        "sst has missing values at 4 times: 2020-01-11T00/2020-01-11T12, 2020-01-16T00."
    ]


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda maps: maps[:, ::-1], "looks upside down"),
        (lambda maps: np.roll(maps, 12, -1), "looks shifted by half a globe"),
        (lambda maps: 0 * maps + 280, "is constant over the whole map"),
    ],
)
def test_a_damaged_day_is_flagged(damage, finding):
    data = atmosphere(grid=GLOBE)
    assert summary(data).findings == []
    data["t2m"][20:24] = damage(data.t2m.values[20:24]).copy()
    found = summary(data)
    (text,) = found.findings + found.misplacements
    assert text.startswith(f"t2m {finding} at 4 times: 2020-01-06T00/2020-01-06T18")
    assert np.flatnonzero(found.faulty).tolist() == [20, 21, 22, 23]


def test_empty_and_constant_channels_are_flagged():
    data = atmosphere()
    data["msl"][:], data["t2m"][:] = np.nan, data.t2m[0].values
    assert summary(data).findings == [
        "msl is empty: every value is missing.",
        "t2m is constant in time.",
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "every"), [("era5-europe", 4), ("era5-global", 1), ("gfs-global", 1)]
)
def test_sound_real_data_raises_no_flag(real_data, name, every):
    found = summary(cv.open_fields(real_data / name)[{"time": slice(0, 12000, every)}])
    assert found.findings == found.misplacements == []


@given(st.integers(16, 4000), st.sampled_from(["h", "6h", "D", "7D"]))
def test_the_default_split_divides_the_record_in_order(count, freq):
    dataset = record_of(atmosphere(["msl"], (np.arange(2.0), np.arange(2.0)), count, freq=freq))
    train, val, test = (
        period.holds(dataset.times) for period in split_dataset(dataset, {}).values()
    )
    assert np.all(train.astype(int) + val + test == 1)
    assert np.all(np.diff(val + 2 * test) >= 0)
    assert train.mean() >= 0.5
    assert min(val.sum(), test.sum()) >= 4


def test_missing_periods_follow_a_given_training_period():
    dataset = record_of(atmosphere(times=1461, freq="D"))
    periods = split_dataset(dataset, {"train": "2020/2021"})
    assert [str(periods[name])[:10] for name in ("val", "test")] == ["2022-01-01", "2023-01-01"]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts open files through /proc")
def test_few_files_are_open_while_reading_and_none_afterwards(tmp_path):
    """Each open file holds a cache of chunks, so memory would grow with their number."""
    data = atmosphere(["msl"], times=24)
    for n in range(12):
        saved(data.isel(time=slice(2 * n, 2 * n + 2)), tmp_path / f"{n}.nc")

    def open_files():
        return sum(link.resolve().parent == tmp_path for link in Path("/proc/self/fd").iterdir())

    dataset = record_of(tmp_path)
    for _ in range(2):
        dataset.read(dataset.times)
        assert open_files() == 8
    prepared_values(tmp_path)
    assert open_files() == 0


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def zero_a_stretch(cache):
    with next(cache.rglob("fields.f32")).open("r+b") as file:
        file.seek(30_000)
        file.write(bytes(2000))


def test_a_zeroed_stretch_of_the_array_is_repaired(tmp_path, cache, capsys):
    path = saved(atmosphere(), tmp_path / "a.nc")
    sound = prepared_values(path)
    zero_a_stretch(cache)
    np.testing.assert_array_equal(prepared_values(path), sound)
    assert "damaged" in capsys.readouterr().err


def test_a_large_array_is_checked_as_it_is_read(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("climate_vit.data.prepared.copying._CHECKED_AT_ONCE", 0)
    path = saved(atmosphere(), tmp_path / "a.nc")
    sound, dataset = prepared_values(path), record_of(path)
    zero_a_stretch(cache)
    with prepare(dataset, dataset.times) as prepared:
        np.testing.assert_array_equal(prepared.read(np.array([[3, 1]]), [1]), sound[[[3, 1]], 1:])
        with pytest.raises(cv.InputError, match="damaged"):
            prepared.read(np.arange(80), [0, 1])
    np.testing.assert_array_equal(prepared_values(path), sound)


@pytest.mark.parametrize(
    ("producer", "source"),
    [(producers.grib, producers.SOURCE[["msl", "t2m"]]), (producers.cds_zip, producers.SOURCE)],
)
def test_any_truncated_cache_file_is_made_again(producer, source, tmp_path, cache):
    producer(source, tmp_path / "data")

    def prepared_and_summed():
        dataset = record_of(tmp_path / "data")
        with prepare(dataset, dataset.times) as prepared:
            statistics = summary_of(prepared, dataset, np.ones(8, bool)).statistics
            return np.array(prepared.open()), statistics.std

    sound = prepared_and_summed()
    for path in [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]:
        os.truncate(path, path.stat().st_size // 2 + 1)
        np.testing.assert_equal(prepared_and_summed(), sound)


def test_a_cache_that_cannot_be_emptied_gets_a_message(cache, command, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    (cache / "prepared").mkdir(parents=True)
    (cache / "prepared" / f"{24 * '0'}.lock").touch()
    monkeypatch.setattr(Path, "unlink", refuse)
    result = command("cache", "--clear")
    assert (result.status, "Permission denied" in result.err) == (2, True)


def test_what_remains_to_prepare_is_known_without_reading_or_writing(tmp_path, cache, reads):
    dataset = record_of(saved(atmosphere(), tmp_path / "a.nc"))
    size = 80 * 2 * 143 * 4
    assert remaining(dataset, dataset.times) == (size, size, 0)
    assert not reads
    assert not cache.exists()
    with prepare(dataset, dataset.times[:20]):
        assert remaining(dataset, dataset.times) == (size, size * 3 // 4, 0)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_file_that_is_rewritten_while_it_is_read_is_an_error(name, tmp_path):
    data, path = atmosphere(), tmp_path / name
    saved(data, path) if name == "a.nc" else data.chunk(time=10).to_zarr(path, zarr_format=2)
    dataset = record_of(path)
    if name == "a.nc":
        saved(atmosphere(seed=1), path)
    else:
        shutil.copyfile(path / "msl/0.0.0", path / "msl/1.0.0")
    with pytest.raises(cv.InputError, match=f"{name} was changed"):
        dataset.read(dataset.times)


def test_channels_that_are_summed_apart_give_the_same_summary(monkeypatch):
    data = atmosphere(("msl", "t2m", "t500", "t850", "z500"), times=20)
    data["t850"][:, :2], data["z500"][5, 3, 3] = np.nan, np.nan
    together = summary(data)
    monkeypatch.setattr("climate_vit.data.prepared.summary._GROUP_CELLS", 1)
    apart = summary(data)
    assert apart.findings == together.findings != []
    np.testing.assert_array_equal(apart.holes, together.holes)
    np.testing.assert_equal(vars(apart.statistics), vars(together.statistics))
