import pytest

import climate_vit as cv
from climate_vit.errors import InputError


def test_a_model_too_large_to_forecast_with_is_not_downloaded(hub, command, run, monkeypatch):
    hub.files["someone/large", "model.safetensors"] = (run / "model.safetensors").read_bytes()
    monkeypatch.setattr("climate_vit.forecast.trained_model.device_memory", lambda _: 100)
    with pytest.raises(InputError, match=r"A forecast by .* needs about .* has 100 bytes"):
        cv.Forecaster.load("hf:someone/large")
    assert not [path for path, _ in hub.sent if "cdn" in path]
    assert command("fetch", "hf:someone/large").status == 0
