"""A short command spends most of its time on imports, so it imports only what it uses."""

import gc
import subprocess
import sys

import pytest
import torch

from climate_vit.cli.memory import import_frozen
from climate_vit.model.network.named import truncated_normal

UNUSED_BY_A_ROLLOUT = {
    *("timm", "torchvision", "torch._dynamo", "sympy", "lightning", "hydra", "huggingface_hub"),
    *("matplotlib", "cartopy", "pyproj", "cf_xarray", "zarr", "eccodes"),
    *("distributed", "scipy.signal", "scipy.optimize", "scipy.stats"),
}
PROGRAM = """
import sys
from climate_vit.cli import main
assert main() == 0
print(*sys.modules)
"""


@pytest.mark.long
def test_a_rollout_of_auto_imports_no_library_that_it_does_not_use(run, weather_file, tmp_path):
    flags = "--start=2020-01-25", "--lead=1d", f"--out={tmp_path / 'forecast.nc'}"
    line = [sys.executable, "-c", PROGRAM, "rollout", run, weather_file, *flags]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    modules = set(done.stdout.split())
    assert "torch" in modules
    assert sorted(modules & UNUSED_BY_A_ROLLOUT) == []


def test_garbage_is_collected_again_after_an_import_fails():
    with pytest.raises(ImportError):
        import_frozen("climate_vit.absent")
    assert gc.isenabled()


def test_initial_weights_are_those_that_timm_draws():
    from timm.layers import trunc_normal_

    torch.manual_seed(0)
    expected = trunc_normal_(torch.empty(40, 50), std=0.02)
    torch.manual_seed(0)
    assert torch.equal(truncated_normal(40, 50), expected)
