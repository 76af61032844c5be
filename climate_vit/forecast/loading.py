"""Loading a model of any task."""

from climate_vit.forecast.forecaster import Forecaster
from climate_vit.forecast.predictor import Predictor
from climate_vit.forecast.trained_model import load_steppers
from climate_vit.options.common import PathLike


def load(model: PathLike, device: str = "auto") -> Forecaster | Predictor:
    """Load a run folder, its `model.safetensors`, "hub:NAME" or "hf:OWNER/REPO".

    A `Forecaster` has `rollout`. A model for downscaling, hourly output or projection is a
    `Predictor`, and has `predict`.
    """
    steppers = load_steppers(model, device)
    return (Predictor if steppers[0].card.pairing else Forecaster)(steppers, str(model))
