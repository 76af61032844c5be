"""A vision transformer for gridded weather fields. What is exported here is the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from climate_vit.data.assembly.canonical import open_fields
    from climate_vit.errors import InputError
    from climate_vit.forecast.forecaster import Forecaster
    from climate_vit.workflows.evaluation import evaluate
    from climate_vit.workflows.training import train

__all__ = ["Forecaster", "InputError", "evaluate", "open_fields", "train"]

_HOMES = {
    "Forecaster": "forecast.forecaster",
    "InputError": "errors",
    "evaluate": "workflows.evaluation",
    "open_fields": "data.assembly.canonical",
    "train": "workflows.training",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("climate-vit")
    if name not in _HOMES:
        raise AttributeError(f"module 'climate_vit' has no attribute '{name}'")
    return getattr(import_module(f"climate_vit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
