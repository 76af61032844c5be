"""Against a store in the WeatherBench 2 layout, on a loopback server."""

import base64
import io
import os
import shutil
import sys
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr
from fsspec.implementations.local import LocalFileSystem

import climate_vit as cv
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions import spellings
from climate_vit.data.prepared.copying import prepare
from climate_vit.data.prepared.summary import summary_of
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.read_options import ReadOptions
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.clock import clock  # noqa: F401
from tests.conftest import TINY
from tests.data import archives
from tests.data.producers import assert_is_source, weatherbench2_layout
from tests.data.test_preparation import prepared_values

SOURCE = atmosphere(("msl", "t2m", "z500", "z850", "t500", "t850"), GLOBE, times=60)
KEYS = [
    *TINY,
    "train.steps=2",
    "data.train=2020-01-01/2020-01-12",
    "data.val=2020-01-13/2020-01-15",
]


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        """It also serves as a proxy for itself, and asks for a password if it has one."""
        if self.path.startswith("http://"):
            self.server.proxied += 1
            self.path = "/" + self.path.split("/", 3)[3]
        if self.headers.get("Authorization") != self.server.password:
            return self.send_error(401)
        if urlsplit(self.path).query != self.server.query:
            return self.send_error(403)
        if status := self.server.refuse(self):
            self.send_response(status)
            self.send_header("Retry-After", "45")
            return self.end_headers()
        file = Path(self.translate_path(self.path))
        if not (self.server.ranges and "Range" in self.headers and file.is_file()):
            return super().send_head()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        part = slice(int(first), int(last) + 1) if first else slice(-int(last), None)
        self.send_response(206)
        self.end_headers()
        return io.BytesIO(file.read_bytes()[part])

    def send_header(self, name, value):
        if name != "Last-Modified" or self.server.dates:
            super().send_header(name, value)

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_error(502)

    def do_GET(self):
        name = self.path.removeprefix("/era5.zarr/")
        self.server.requests[name] += 1
        if self.server.requests[name] <= self.server.drops[name]:
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"half")
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "era5.zarr"
    weatherbench2_layout(SOURCE).chunk(time=10).to_zarr(path, zarr_format=2)
    return path


@pytest.fixture
def server(store, tmp_path, monkeypatch):
    monkeypatch.setattr("climate_vit.data.assembly.stored_maps.BLOCK_CELLS", 1)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    (tmp_path / "netrc").touch()
    root = tmp_path / "served"
    shutil.copytree(store, root / "era5.zarr")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.requests, server.drops, server.root = Counter(), Counter(), root
        server.proxied, server.tunnels, server.password = 0, [], None
        server.query, server.refuse, server.ranges, server.dates = "", lambda _: None, True, True
        server.url = f"http://127.0.0.1:{server.server_port}/era5.zarr"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def chunks(server):
    return {name: n for name, n in server.requests.items() if name.endswith(".0.0")}


def test_a_url_gives_the_same_fields_despite_dropped_connections(server):
    server.drops.update({"geopotential/1.0.0.0": 3, "2m_temperature/0.0.0": 1})
    assert_is_source(cv.open_fields(server.url), SOURCE)


def test_a_named_store_states_its_transfer_and_is_read_once(server, command, tmp_path, monkeypatch):
    monkeypatch.setitem(spellings.STORES, "wb2:era5-64x32", server.url)
    for run in "ab":
        result = command(
            "train", "wb2:era5-64x32", *KEYS, "data.variables=[z500,z850]", "--out", tmp_path / run
        )
        assert result.status == 0
        assert ("transfers up to 149.8 kB" in result.err) == (run == "a")
    assert chunks(server) == {f"geopotential/{n}.0.0.0": 1 for n in range(6)}


def test_an_interrupted_preparation_continues(server, command, tmp_path):
    arguments = ("train", server.url, *KEYS, "data.variables=[z500]", "--out", tmp_path / "run")
    server.drops["geopotential/3.0.0.0"] = 100
    result = command(*arguments)
    assert (result.status, (tmp_path / "run").exists()) == (2, False)
    assert server.url in result.err
    server.drops.clear()
    server.requests.clear()
    assert command(*arguments).status == 0
    assert chunks(server) == {f"geopotential/{n}.0.0.0": 1 for n in (3, 4, 5)}


def test_a_lost_chunk_is_reported_skipped_and_asked_for_again(server, command, tmp_path):
    lost = server.root / "era5.zarr" / "geopotential" / "1.0.0.0"
    lost.rename(tmp_path / "lost")
    result = command("train", server.url, *KEYS, "data.variables=[z500]", "--out", tmp_path / "a")
    assert "z500 has missing values at 10 times: 2020-01-03T12/2020-01-05T18" in result.err
    assert "12 samples skipped" in result.err
    (tmp_path / "lost").rename(lost)
    server.requests.clear()
    result = command("train", server.url, *KEYS, "data.variables=[z500]", "--out", tmp_path / "b")
    assert (result.status, "missing values" in result.err) == (0, False)
    assert chunks(server) == {"geopotential/1.0.0.0": 1}


def test_a_single_file_behind_a_url(server):
    saved(SOURCE, server.root / "one.nc")
    fields = cv.open_fields(server.url.replace("era5.zarr", "one.nc"))
    np.testing.assert_array_equal(fields.msl, SOURCE.msl)


def test_an_address_without_a_store_is_refused(server):
    with pytest.raises(cv.InputError, match="Check the address"):
        cv.open_fields(server.url.replace("era5", "nothing"))


def test_a_truncated_download_is_fetched_again(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))
    saved(SOURCE, server.root / "one.nc")
    url = server.url.replace("era5.zarr", "one.nc")
    cv.open_fields(url)
    (copy,) = (tmp_path / "cache" / "downloads").glob("*.nc")
    copy.write_bytes(copy.read_bytes()[:1000])
    np.testing.assert_array_equal(cv.open_fields(url).msl, SOURCE.msl)


def test_the_proxy_of_the_environment_is_used(server, monkeypatch):
    here = f"127.0.0.1:{server.server_port}"
    monkeypatch.setenv("HTTP_PROXY", f"http://{here}")
    assert_is_source(cv.open_fields(server.url), SOURCE)
    assert server.proxied
    monkeypatch.setenv("HTTPS_PROXY", f"http://{here}")
    with pytest.raises(cv.InputError, match="Check the address"):
        cv.open_fields(f"https://{here}/era5.zarr")
    assert set(server.tunnels) == {here}


def test_a_private_server_gets_the_users_password(server, tmp_path):
    server.password = f"Basic {base64.b64encode(b'me:word').decode()}"
    with pytest.raises(cv.InputError, match=r"denied.*netrc"):
        cv.open_fields(server.url)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password word\n")
    assert_is_source(cv.open_fields(server.url), SOURCE)


@pytest.mark.parametrize(("bucket", "tokens"), [("public", {"anon"}), ("private", {"anon", None})])
def test_a_bucket_gets_credentials_only_if_it_is_private(bucket, tokens, tmp_path, monkeypatch):
    """A folder stands in for gcsfs, which finds the user's credentials when it has no token."""
    weatherbench2_layout(SOURCE).to_zarr(tmp_path / bucket, zarr_format=2)
    asked = set()

    class Bucket(LocalFileSystem):
        protocol, cachable = "gs", False

        def __init__(self, token=None, **options):
            super().__init__()
            self.token = token
            asked.add(token)

        @classmethod
        def _strip_protocol(cls, path):
            return str(tmp_path / path.removeprefix("gs://"))

        def info(self, path, **options):
            if self.token == "anon" and "private" in path:
                raise OSError(f"Forbidden: {path}")
            return super().info(path, **options)

    known = dict(fsspec.registry)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", known | {"gs": Bucket})
    assert_is_source(cv.open_fields(f"gs://{bucket}"), SOURCE)
    assert asked == tokens


def test_a_store_that_grows_keeps_its_prepared_array(server):
    later = atmosphere(list(SOURCE), GLOBE, times=10, start="2020-01-16")
    before = prepared_values(server.url)
    store = server.root / "era5.zarr"
    weatherbench2_layout(later).to_zarr(store, append_dim="time")
    zarr.open_group(store).attrs["last_updated"] = "2020-01-19 03:00:00"
    zarr.consolidate_metadata(store)
    server.requests.clear()
    after = prepared_values(server.url)
    assert {name.split("/")[1][0] for name in chunks(server)} == {"6"}
    np.testing.assert_array_equal(after[:60], before)
    np.testing.assert_array_equal(after[60:, 0], later.msl)


def test_a_store_that_is_rewritten_is_prepared_again(server):
    prepared_values(server.url)
    other = atmosphere(list(SOURCE), GLOBE, times=60, seed=1)
    store = server.root / "era5.zarr"
    weatherbench2_layout(other).chunk(time=10).to_zarr(store, zarr_format=2, mode="w")
    for path in store.rglob("*"):
        os.utime(path, (2e9, 2e9))
    np.testing.assert_array_equal(prepared_values(server.url)[:, 0], other.msl)


def correct(server, name, times, change):
    """Rewrites some chunks of the served store, a minute later, as its producer would."""
    store = server.root / "era5.zarr"
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    group = zarr.open_group(store)
    group[name][times] = change(group[name][times])
    group.attrs["last_updated"] = "2020-02-01 03:00:00"
    zarr.consolidate_metadata(store)
    for path, changed in before.items():
        if path.stat().st_mtime_ns != changed:
            os.utime(path, (changed / 1e9 + 60,) * 2)
    server.requests.clear()


@pytest.mark.parametrize("dates", [True, False])
def test_a_correction_of_later_chunks_is_prepared_again(server, dates):
    server.dates = dates
    before = prepared_values(server.url)
    correct(server, "2m_temperature", slice(43, 45), lambda values: values + 5)
    after = prepared_values(server.url)
    if dates:
        assert {name.split("/")[1][0] for name in chunks(server)} == {"4"}
    np.testing.assert_array_equal(after, prepared_values(server.root / "era5.zarr"))
    assert np.abs(after - before).max() == pytest.approx(5, abs=1e-3)


def test_a_map_that_is_turned_over_gets_a_new_summary(server):
    def mean(data):
        dataset = GriddedDataset(
            catalogue := open_catalogue(data, ReadOptions()), catalogue.pick(["t2m"], "")
        )
        with prepare(dataset, dataset.times) as prepared:
            return summary_of(prepared, dataset, np.ones(60, bool)).statistics.mean

    before = mean(server.url)
    correct(server, "2m_temperature", slice(43, 45), lambda values: values[..., ::-1])
    np.testing.assert_array_equal(mean(server.url), mean(server.root / "era5.zarr"))
    assert not np.array_equal(mean(server.url), before)


def test_a_correction_reaches_the_sums_that_end_in_the_next_chunk(server):
    store = server.root / "era5.zarr"
    archives.weatherbench2_truth(SOURCE).chunk(time=10).to_zarr(store, zarr_format=2, mode="w")

    def daily_rain(data):
        dataset = GriddedDataset(
            catalogue := open_catalogue(data, ReadOptions()), catalogue.pick(["tp48h"], "")
        )
        with prepare(dataset, dataset.times) as prepared:
            return np.array(prepared.open())

    before = daily_rain(server.url)
    for name in zarr.open_group(store):
        if "precipitation" in name:
            correct(server, name, slice(39, 40), lambda values: values + 0.01)
    after = daily_rain(server.url)
    np.testing.assert_array_equal(after, daily_rain(store))
    assert (after != before).any((1, 2, 3)).sum() > 1


def test_a_climatology_follows_a_correction(server):
    def error(data):
        period = {"start": "2020-01-13", "climatology": "2020-01-01/2020-01-12"}
        scores = cv.evaluate("persistence", data, lead="6h", variables=["t2m"], **period)
        return scores.rmse.sel(model="training_mean", region="all").item()

    before = error(server.url)
    correct(server, "2m_temperature", slice(20, 40), lambda values: values + 9)
    assert error(server.url) == pytest.approx(error(server.root / "era5.zarr"))
    assert error(server.url) > before + 1


def test_a_correction_behind_a_link_in_a_local_store_is_noticed(server, tmp_path):
    store = server.root / "era5.zarr"
    (store / "2m_temperature").rename(tmp_path / "elsewhere")
    (store / "2m_temperature").symlink_to(tmp_path / "elsewhere")
    before = prepared_values(store)
    chunk = tmp_path / "elsewhere" / "4.0.0"
    chunk.write_bytes(chunk.with_name("3.0.0").read_bytes())
    assert not np.array_equal(prepared_values(store), before)


@pytest.mark.parametrize("dates", [True, False])
def test_a_corrected_file_of_the_same_size_is_downloaded_again(server, dates):
    server.dates, url = dates, server.url.replace("era5.zarr", "one.nc")
    for shift in (0, 1):
        os.utime(saved(SOURCE + shift, server.root / "one.nc"), (2e9 + shift,) * 2)
        np.testing.assert_array_equal(cv.open_fields(url).msl, SOURCE.msl + shift)


def throttle(server, times, status=429):
    """Each request is turned away so many times before it is served."""
    asked = Counter()

    def refuse(request):
        key = request.command == "HEAD", request.path, request.headers.get("Range")
        asked[key] += 1
        return status if asked[key] <= times else None

    server.refuse = refuse


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("ranges", [True, False])
def test_a_busy_server_gives_a_sharded_store_in_the_end(server, clock, ranges):  # noqa: F811
    data = weatherbench2_layout(SOURCE)[["2m_temperature"]]
    sizes = data["2m_temperature"].shape[1:]
    encoding = {"2m_temperature": {"chunks": (5, *sizes), "shards": (30, *sizes)}}
    data.to_zarr(server.root / "era5.zarr", zarr_format=3, mode="w", encoding=encoding)
    server.ranges = ranges
    throttle(server, 4, 503)
    found = cv.open_fields(server.url).t2m[7:12]
    np.testing.assert_array_equal(found, SOURCE.t2m[7:12])
    assert set(clock.pauses) == {45}


def test_a_busy_server_gives_a_file_in_the_end(server):
    saved(SOURCE, server.root / "one.nc")
    throttle(server, 5)
    fields = cv.open_fields(server.url.replace("era5.zarr", "one.nc"))
    np.testing.assert_array_equal(fields.msl, SOURCE.msl)


@pytest.mark.parametrize(("status", "words"), [(429, "is busy"), (500, "500"), (403, "denied")])
@pytest.mark.parametrize("commands", [("GET",), ("GET", "HEAD")])
def test_a_chunk_that_is_refused_is_never_taken_for_missing(server, status, words, commands):
    def refuse(request):
        return request.command in commands and "temperature/3." in request.path and status

    server.refuse = refuse
    with pytest.raises(cv.InputError, match=words):
        prepared_values(server.url)


@pytest.mark.parametrize("name", ["era5.zarr/", "one.nc"])
def test_a_password_and_a_token_in_the_url_reach_the_server(server, name):
    saved(SOURCE, server.root / "one.nc")
    server.password = f"Basic {base64.b64encode(b'me:w/o@r#d').decode()}"
    server.query = "se=2030-01-01T00%3A00&sig=a%2Fb%2Bc/"
    for password in ("w/o@r#d", "w%2Fo%40r%23d"):
        url = f"http://me:{password}@127.0.0.1:{server.server_port}/{name}?{server.query}"
        np.testing.assert_array_equal(cv.open_fields(url).msl, SOURCE.msl)


@pytest.mark.long
def test_the_operational_baseline_and_the_climatology_go_by_name(server, monkeypatch):
    truth = archives.weatherbench2_truth(SOURCE)
    stores = {
        "wb2:era5-64x32": truth,
        "wb2:hres-64x32": archives.weatherbench2_hres(truth),
        "wb2:climatology-64x32": archives.weatherbench2_climatology(truth),
    }
    for name, data in stores.items():
        assert name in spellings.STORES
        data.to_zarr(server.root / name[4:], zarr_format=2)
        monkeypatch.setitem(spellings.STORES, name, server.url.replace("era5.zarr", name[4:]))
    scores = cv.evaluate(
        "persistence",
        "wb2:era5-64x32",
        start="2020-01-03/2020-01-04",
        lead="30h",
        compare="wb2:hres-64x32",
        climatology="wb2:climatology-64x32",
        variables=["z500", "tp6h", "tp24h"],
        metrics=["rmse", "acc"],
    )
    (name,) = [str(model) for model in scores.model.values if "hres" in model]
    hres = scores.sel(model=name, region="all")
    assert hres.rmse.max() < 1e-7
    assert hres.rmse.sel(variable="tp24h").dropna("lead_hours").lead_hours.values.tolist() == [
        24,
        30,
    ]
    np.testing.assert_allclose(hres.acc.sel(variable="z500"), 1, 1e-6)


def test_arco_by_name_gives_levels_and_the_true_mask(server, monkeypatch):
    source = SOURCE.isel(time=slice(4))
    archives.arco(source, server.root)
    assert spellings.STORES["arco:era5"].endswith(archives.ARCO)
    monkeypatch.setitem(
        spellings.STORES, "arco:era5", server.url.replace("era5.zarr", archives.ARCO)
    )
    fields = cv.open_fields("arco:era5")
    assert_is_source(fields, source)
    xr.testing.assert_equal(fields.lsm, archives.land(source))
