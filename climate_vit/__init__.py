"""A vision transformer for gridded weather fields. What is exported here is the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from climate_vit.data.assembly.lazy_fields import open_fields
    from climate_vit.errors import InputError
    from climate_vit.forecast.forecaster import Forecaster
    from climate_vit.forecast.loading import load
    from climate_vit.forecast.predictor import Predictor
    from climate_vit.grid import Grid, LatLonGrid
    from climate_vit.model.traits import declare
    from climate_vit.plugins import load_plugin, register_loss, register_network
    from climate_vit.products.plotting import plot
    from climate_vit.products.points import points
    from climate_vit.products.tracking import track
    from climate_vit.training.prepare import prepare
    from climate_vit.training.train import plan_training, train
    from climate_vit.verify.evaluate import evaluate

__all__ = [
    "Forecaster",
    "Grid",
    "InputError",
    "LatLonGrid",
    "Predictor",
    "declare",
    "evaluate",
    "load",
    "load_plugin",
    "open_fields",
    "plan_training",
    "plot",
    "points",
    "prepare",
    "register_loss",
    "register_network",
    "track",
    "train",
]

_HOMES = {
    "Forecaster": "forecast.forecaster",
    "Grid": "grid",
    "InputError": "errors",
    "LatLonGrid": "grid",
    "Predictor": "forecast.predictor",
    "declare": "model.traits",
    "evaluate": "verify.evaluate",
    "load": "forecast.loading",
    "load_plugin": "plugins",
    "open_fields": "data.assembly.lazy_fields",
    "plan_training": "training.train",
    "plot": "products.plotting",
    "points": "products.points",
    "prepare": "training.prepare",
    "register_loss": "plugins",
    "register_network": "plugins",
    "track": "products.tracking",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("climate-vit")
    if name not in _HOMES:
        raise AttributeError(f"module 'climate_vit' has no attribute '{name}'")
    return getattr(import_module(f"climate_vit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
