import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from climate_vit.errors import InputError
from climate_vit.model.weights.file import load_model, save_model
from tests.model.networks import MODELS, UPPER, first_step, history_for, stepper_of


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_and_reloaded_model_forecasts_the_same(model, tmp_path):
    stepper = stepper_of(model=model, channels=UPPER)
    save_model([stepper], tmp_path / "model.safetensors")
    history = history_for(stepper)
    assert torch.equal(first_step(load_model(tmp_path)[0], history), first_step(stepper, history))


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:-10], lambda whole: b"", lambda whole: whole[:-3] + b"\1\2\3"],
)
def test_a_damaged_model_is_refused(damage, tmp_path):
    path = tmp_path / "model.safetensors"
    save_model([stepper_of()], path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "model.safetensors"
    save_model([stepper_of()], path)
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    save_file({}, tmp_path / "newer.safetensors", metadata | {"format_version": "99"})
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path / "newer.safetensors")


def test_a_flipped_bit_anywhere_in_the_header_is_refused_or_harmless(tmp_path):
    path, stepper = tmp_path / "model.safetensors", stepper_of(model="auto", depth=1)
    save_model([stepper], path)
    whole, history = path.read_bytes(), history_for(stepper)
    expected, refused = first_step(stepper, history), 0
    places = range(8, int.from_bytes(whole[:8], "little"), 23)
    for place in (*places, whole.index(b'"format_version":"2"') + 18):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            (loaded,) = load_model(path)
        except InputError:
            refused += 1
        else:
            assert loaded.card.to_json() == stepper.card.to_json() | {"ranking": []}
            assert torch.equal(first_step(loaded, history), expected)
    assert refused > 0.95 * len(places)
