"""Passes over data on a real Dask scheduler and worker processes, all on loopback."""

import importlib
import operator
import os
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dask
import distributed
import numpy as np
import psutil
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.data.assembly import passes
from climate_vit.data.prepared import copying, summary
from climate_vit.errors import ClimateVitError
from climate_vit.parallel import scheduler
from climate_vit.parallel.local_cluster import LocalWorkers
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.data.producers import grib
from tests.data.test_remote import server, store  # noqa: F401
from tests.training.test_in_place import as_anemoi

pytestmark = pytest.mark.long

LOOPBACK = "127.0.0.1"
CHANNELS = ("msl", "t2m", "z500")


@pytest.fixture(scope="module")
def cluster():
    """Two workers of Dask's own, which are started again if they are killed."""
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0"
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(copying, "_PART_CELLS", 1)
    monkeypatch.setattr(summary, "_BLOCK_CELLS", 8000)
    monkeypatch.setattr(summary, "_SPAN_CELLS", 1)
    monkeypatch.setattr(summary, "_SHORTEST_SPAN", 16)
    monkeypatch.setattr("climate_vit.verify.climatology.means._SPAN_CELLS", 1)
    monkeypatch.setattr("climate_vit.verify.climatology.means._SHORTEST_SPAN", 200)


@pytest.fixture
def new_cache(tmp_path, monkeypatch):
    return lambda name: monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / name))


@pytest.fixture
def tasks(monkeypatch):
    """The parts that have been sent to workers."""
    parts, submit = [], distributed.Client.submit

    def spy(client, task, *arguments, **keywords):
        parts.extend(arguments[1:])
        return submit(client, task, *arguments, **keywords)

    monkeypatch.setattr(distributed.Client, "submit", spy)
    return parts


def archive(folder, files=6, length=20, flaws=False, **options):
    data = atmosphere(CHANNELS, times=files * length, **options)
    if flaws:
        data["t2m"][:, :2, :2] = data["t2m"][50, 7, 7] = np.nan
        data["z500"][30:36] = data["z500"].values[30:36, ::-1]
    folder.mkdir()
    for n in range(files):
        saved(data.isel(time=slice(n * length, (n + 1) * length)), folder / f"{n:03}.nc")
    return folder


def contents(folder):
    (path,) = folder.glob("*.npz")
    with np.load(path) as stored:
        found = {name: stored[name].tobytes() for name in stored}
    copy = [*folder.glob("fields.f32"), *folder.glob("journal")]
    return found | {each.name: each.read_bytes() for each in copy}


def test_workers_prepare_the_same_bits(cluster, tmp_path, new_cache, tasks, capsys):
    data = archive(tmp_path / "data", flaws=True)
    new_cache("one")
    (alone,) = cv.prepare(data)
    assert not tasks
    assert "z500 looks upside down at 6 times" in capsys.readouterr().err
    new_cache("two")
    with cluster.as_current():
        (together,) = cv.prepare(data)
    assert len(tasks) > 18
    assert contents(together) == contents(alone)
    assert "fields.f32" in contents(alone)


@pytest.mark.parametrize("form", ["url", "anemoi", "in place", "grib", "rain", "coarsened"])
def test_other_forms_reach_the_workers(form, cluster, tmp_path, new_cache, tasks, weather, server):  # noqa: F811
    path, keys = tmp_path / "data.zarr", []
    if form == "url":
        path = server.url
    elif form in ("anemoi", "in place"):
        as_anemoi(path)
        keys = [f"data.in_place={form == 'in place'}"]
    elif form == "grib":
        grib(atmosphere(("msl", "t2m"), GLOBE, 24), path := tmp_path / "grib")
    elif form == "rain":
        rain = (weather.t2m * 1e-6).assign_attrs(units="m")
        path = saved(weather.assign(tp6h=rain), tmp_path / "a.nc")
        keys = ["data.variables=[msl,tp12h]"]
    else:
        path, keys = saved(weather, tmp_path / "a.nc"), ["task=downscale", "data.coarsen=2"]
    new_cache("one")
    alone = cv.prepare(path, keys)
    new_cache("two")
    with cluster.as_current():
        assert list(map(contents, cv.prepare(path, keys))) == list(map(contents, alone))
    assert tasks


def test_inspect_reports_the_same(cluster, tmp_path, command, tasks):
    data = archive(tmp_path / "data", flaws=True)
    alone = command("inspect", data, "--full", "--json")
    assert (
        command("inspect", data, "--full", "--json", "--scheduler", cluster.scheduler.address)
        == alone
    )
    assert tasks


def test_workers_give_the_same_climatology_and_scores(cluster, tmp_path, new_cache, tasks):
    truth = atmosphere(("msl", "t2m"), times=4 * 500).isel(time=slice(None, None, 4))
    truth = truth.isel(latitude=slice(None, None, 2), longitude=slice(None, None, 2))
    leads = np.arange(1, 3) * np.timedelta64(1, "D")
    forecast = truth.isel(time=slice(366, 366 + 130)).expand_dims(
        prediction_timedelta=leads, axis=1
    )
    forecast.to_netcdf(tmp_path / "forecast.nc")
    files = tmp_path / "forecast.nc", saved(truth, tmp_path / "truth.nc")
    score = partial(cv.evaluate, *files, climatology="2020", thresholds=["t2m>p90"])
    new_cache("one")
    alone = score()
    new_cache("two")
    with cluster.as_current():
        together = score()
    starts = [part for part in tasks if isinstance(part, np.ndarray)][-2:]
    assert np.concatenate(starts).tolist() == list(range(130))
    xr.testing.assert_allclose(together, alone, rtol=1e-9, atol=1e-12)
    one, two = (sorted((tmp_path / name).rglob("*.maps")) for name in ("one", "two"))
    assert [path.read_bytes() for path in two] == [path.read_bytes() for path in one] != []


def test_a_model_is_scored_where_it_is(cluster, run, weather_file, capsys):
    with cluster.as_current():
        cv.evaluate(run, weather_file, lead="6h", metrics=[])
    assert "A model runs on its own devices" in capsys.readouterr().err


def dying(marks, write, *arguments):
    """Notes each part that is begun, and kills the worker that begins the eighth."""
    with marks.open("a") as file:
        file.write(".")
    if marks.stat().st_size >= 8 and not marks.with_suffix(".killed").exists():
        marks.with_suffix(".killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return write(*arguments)


def test_a_killed_worker_costs_only_its_tasks(cluster, tmp_path, new_cache, monkeypatch):
    data, marks = archive(tmp_path / "data", files=10, length=8), tmp_path / "marks"
    new_cache("one")
    (alone,) = cv.prepare(data)
    new_cache("two")
    divided = passes.divided
    monkeypatch.setattr(
        copying, "divided", lambda job, *rest: divided(partial(dying, marks, job), *rest)
    )
    with cluster.as_current():
        (together,) = cv.prepare(data)
    assert marks.with_suffix(".killed").exists()
    assert marks.stat().st_size <= 30 + 6  # the parts, and those submitted ahead
    assert contents(together) == contents(alone)
    cluster.wait_for_workers(2)


KILLED_CLIENT = """
import os, signal, sys
from climate_vit.cli import main
from climate_vit.data.prepared import array, copying

write, calls = array.Journal.write, []

def dying(*arguments):
    write(*arguments)
    calls.append(1)
    if len(calls) == 12:
        os.kill(os.getpid(), signal.SIGKILL)

copying._PART_CELLS, array.Journal.write = 1, dying
main(sys.argv[1:])
"""


def test_a_killed_client_continues(cluster, tmp_path, new_cache, command, tasks):
    data = archive(tmp_path / "data")
    new_cache("one")
    (alone,) = cv.prepare(data)
    new_cache("two")
    words = ["prepare", str(data), "--scheduler", cluster.scheduler.address]
    assert subprocess.run([sys.executable, "-c", KILLED_CLIENT, *words]).returncode == -9
    assert "Continuing, from" in command(*words).err
    assert 0 < sum(isinstance(part, list) for part in tasks) <= 18 - 9
    assert contents(tmp_path / "two" / "prepared" / alone.name) == contents(alone)


def traced(peaks, job, *arguments):
    tracemalloc.start()
    try:
        return job(*arguments)
    finally:
        with peaks.open("a") as file:
            print(tracemalloc.get_traced_memory()[1], file=file)
        tracemalloc.stop()


def test_memory_and_graph_are_bounded_at_ten_times_the_length(
    cluster, tmp_path, new_cache, monkeypatch, tasks
):
    divided, result, found, held = passes.divided, scheduler.Scheduler._finished, [], []

    def counting(self, future):
        held.append(len(cluster.cluster.scheduler.tasks))
        return result(self, future)

    monkeypatch.setattr(scheduler.Scheduler, "_finished", counting)
    grid = np.linspace(30, 60, 100), np.linspace(-10, 30, 100)  # 32 MB in 20 files
    for files in (2, 20):
        peaks = tmp_path / f"peaks{files}"
        data = archive(tmp_path / f"data{files}", files, 40, grid=grid)
        for module in (copying, summary):
            monkeypatch.setattr(
                module,
                "divided",
                lambda job, *rest, to=peaks: divided(partial(traced, to, job), *rest),
            )
        tasks.clear()
        with cluster.as_current():
            cv.prepare(data, ["data.variables=[msl]"])
        found.append((len(tasks), np.loadtxt(peaks).max()))
    (short_tasks, short_peak), (long_tasks, long_peak) = found
    assert 4 * short_tasks < long_tasks <= 11 * short_tasks
    # The trace includes the worker's own sockets, whose buffers come and go by 256 kB.
    assert long_peak < short_peak + 3e6 < 16e6
    assert max(held) <= 16 < long_tasks


@pytest.mark.parametrize(("hidden", "said"), [("cache", "the cache"), ("data", "000.nc")])
def test_workers_that_cannot_see_give_one_error(
    hidden, said, cluster, tmp_path, new_cache, command, monkeypatch
):
    """The folder is moved once the job is packed, so its path is absent where the workers look."""
    data, results = archive(tmp_path / "data", 2), scheduler.Scheduler.results
    new_cache("cache")

    def elsewhere(*arguments):
        (tmp_path / hidden).rename(tmp_path / "away")
        try:
            yield from results(*arguments)
        finally:
            (tmp_path / "away").rename(tmp_path / hidden)

    monkeypatch.setattr(scheduler.Scheduler, "results", elsewhere)
    status, _, err = command("prepare", data, "--scheduler", cluster.scheduler.address)
    assert status == 2
    assert err.count("cannot see") == 1
    assert said in err.partition("cannot see")[2]


def test_a_scheduler_that_does_not_answer(weather_file, command):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        closed.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{closed.getsockname()[1]}"
        status, _, err = command("prepare", weather_file, "--scheduler", address)
    assert status == 2
    assert f"No Dask scheduler answers at {address}" in err


class OfAnAbsentPackage:
    def __reduce__(self):
        return importlib.import_module, ("climate_vit_absent",)


def test_a_cluster_of_another_environment_gives_one_error(cluster):
    with cluster.as_current(), scheduler.on_scheduler() as chosen:
        results = chosen.results(operator.is_, OfAnAbsentPackage(), [0])
        with pytest.raises(cv.InputError, match="same Python environment"):
            list(results)


def test_a_scheduler_that_ends_gives_one_error():
    settings = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "protocol": "tcp"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        distributed.LocalCluster(n_workers=1, processes=False, **settings) as local,
        scheduler.on_scheduler(local.scheduler_address) as chosen,
    ):
        results = chosen.results(operator.add, 1, range(100))
        assert next(results) == 1
        local.close()
        with pytest.raises(ClimateVitError, match="scheduler has ended"):
            list(results)


def listening(process):
    return {each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


def test_a_local_cluster_is_private_and_replaces_a_killed_worker():
    before = listening(psutil.Process())
    with ExitStack() as stack:
        local = LocalWorkers(1, stack)
        first = local.client.submit(os.getpid, pure=False).result()
        opened = (listening(psutil.Process()) - before) | listening(psutil.Process(first))
        assert len(opened) == 4  # the scheduler's and the worker's, each with its health pages
        assert {address.ip for address in opened} == {LOOPBACK}
        stranger = distributed.Security.temporary()
        with pytest.raises(OSError, match=r"TLS|SSL|connect"):
            distributed.Client(local.client.scheduler.address, security=stranger, timeout=1)
        os.kill(first, signal.SIGKILL)
        future = local.client.submit(os.getpid, pure=False)
        while not future.done():
            local.replace_killed()
            time.sleep(0.1)
        second = future.result()
    assert second != first
    assert not psutil.pid_exists(second)


UNGUARDED_SCRIPT = """
import sys
import climate_vit as cv
from climate_vit.parallel import scheduler

scheduler._CELLS_PER_WORKER, scheduler.CPU_COUNT, scheduler._BYTES_PER_WORKER = 1, 2, 1
print("begun")
cv.prepare(sys.argv[1], ["task=downscale", "data.coarsen=2", f"init={sys.argv[2]}"])
assert not {"torch", "lightning"} & sys.modules.keys()
"""


def test_a_script_uses_the_cores_with_no_set_up_and_no_torch(
    tmp_path, new_cache, weather_file, run
):
    new_cache("cache")
    script = Path(tmp_path, "script.py")
    script.write_text(UNGUARDED_SCRIPT)
    done = subprocess.run(
        [sys.executable, script, weather_file, run], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "begun\n"), done.stderr
    assert done.stderr.count("Starting 2 worker(s)") == 1
