"""Against a store in the WeatherBench 2 layout, on a loopback server."""

import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import climate_vit as cv
from climate_vit.data.conventions import spellings
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.conftest import TINY
from tests.data.producers import assert_is_source, weatherbench2_layout

SOURCE = atmosphere(("msl", "t2m", "z500", "z850", "t500", "t850"), GLOBE, times=60)
KEYS = [
    *TINY,
    "train.steps=2",
    "data.train=2020-01-01/2020-01-12",
    "data.val=2020-01-13/2020-01-15",
]


class Handler(SimpleHTTPRequestHandler):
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


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("climate_vit.data.readers.remote.FIRST_PAUSE", 0.001)
    monkeypatch.setattr("climate_vit.data.assembly.maps.BLOCK_CELLS", 1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "served"
    weatherbench2_layout(SOURCE).chunk(time=10).to_zarr(root / "era5.zarr", zarr_format=2)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.requests, server.drops, server.root = Counter(), Counter(), root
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
