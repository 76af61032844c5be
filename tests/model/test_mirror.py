"""The southern hemisphere is read in a mirror."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from climate_vit.channels import Channel
from climate_vit.errors import InputError
from climate_vit.grid import LatLonGrid
from climate_vit.model.network.local import LocalMlp, Stencil
from climate_vit.model.network.mirror import southern_rows
from climate_vit.model.network.patches import Lattice, Patches
from climate_vit.model.network.positions import Learned
from tests.model.networks import first_step, stepper_of

WINDS = (Channel("z", 500.0), Channel("u", 500.0), Channel("v", 500.0), Channel("v10"))


@st.composite
def lattices(draw):
    rows, columns = draw(st.integers(1, 9)), draw(st.integers(2, 7))
    circumference = draw(st.sampled_from([None, columns]))
    return Lattice(rows, columns, circumference, mirrored=draw(st.integers(0, rows)))


@pytest.mark.parametrize(
    ("latitude", "rows"),
    [([-45, -15, 15, 45], 2), ([-90, 0, 90], 1), ([10, 20], 0), ([-40, -30, -20], 3)],
)
def test_the_rows_south_of_the_equator_are_mirrored(latitude, rows):
    assert southern_rows(LatLonGrid(np.array(latitude, float), np.arange(4) * 90.0)) == rows


@given(lattices(), st.integers(1, 4))
def test_joining_mirrored_patches_undoes_cutting_them(cells, size):
    patches, values = Patches(cells, size), torch.randn(2, cells.size, 3)
    assert torch.equal(patches.join(patches.cut(values).flatten(2)), values)


@given(lattices(), st.integers(0, 2), st.integers(0, 2))
def test_a_stencil_swaps_north_and_south_in_mirrored_rows(cells, down, across):
    rows, columns = cells.rows, cells.columns
    stencil, states = Stencil(("a",), 1, cells), torch.randn(2, 1, 1, rows, columns)
    stencil.kernels.get_parameter("@a").data[0, down, across] = 1
    row, column = torch.arange(rows), torch.arange(columns) + across - 1
    row = torch.where(row < cells.mirrored, row - (down - 1), row + (down - 1)).clamp(0, rows - 1)
    column = column % columns if cells.circumference else column.clamp(0, columns - 1)
    changes = stencil(states).view(2, rows, columns)
    torch.testing.assert_close(changes, states[:, 0, 0][:, row][:, :, column])


def test_away_from_the_edges_northern_tokens_are_mixed_as_without_the_mirror():
    plain, mirrored = (LocalMlp(Lattice(8, 5, 5, mirrored=n), 4, 8, 0.0) for n in (0, 4))
    mirrored.load_state_dict(plain.state_dict())
    tokens = torch.randn(2, 40, 4)
    theirs, ours = (mlp(tokens).unflatten(1, (8, 5)) for mlp in (plain, mirrored))
    torch.testing.assert_close(ours[:, 4:7], theirs[:, 4:7])
    assert (ours[:, 1:4] - theirs[:, 1:4]).abs().max() > 1e-5


@pytest.mark.parametrize("mirror", [True, False])
def test_mirrored_weather_gives_the_mirrored_forecast(mirror):
    """Once nothing else tells the hemispheres apart: no tables, sunlight, means or rotary code."""
    keys = {"normalisation": "channel", "mean_maps": False, "zonal_inputs": False}
    keys |= {"positions": ("latitude",), "damping": False, "mirror": mirror}
    stepper = stepper_of(8, 12, True, model="local", channels=WINDS, **keys)
    with torch.no_grad():
        stepper.network.embedding.sun.zero_()
        for table in stepper.network.modules():
            if isinstance(table, Learned):
                table.table.zero_()
    signs = torch.tensor([1, 1, -1, -1])[:, None, None]
    centre, weather = stepper.climatology.mean, torch.randn(2, 2, 4, 8, 12)
    ours = first_step(stepper, centre + weather) - centre
    theirs = first_step(stepper, centre + signs * weather.flip(-2)) - centre
    assert torch.allclose(theirs, signs * ours.flip(-2), atol=1e-4) == mirror


def test_the_mirror_needs_the_patch_embedding():
    with pytest.raises(InputError, match="mirror needs"):
        stepper_of(model="stormer", mirror=True)
