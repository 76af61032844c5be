"""What models of all tasks share, as users hold them: facts, saving, devices and files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
import xarray as xr

from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.wrappers import Divided
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError
from climate_vit.forecast.batching import device_memory
from climate_vit.forecast.climatology import climatology_of
from climate_vit.forecast.writing.batches import discard
from climate_vit.forecast.writing.formats import forecast_destination, writer_for
from climate_vit.grid import Grid
from climate_vit.hub.store import model_path
from climate_vit.model.card import ModelCard
from climate_vit.model.devices import choose_device, device_name
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import load_model, save_model
from climate_vit.options import FLAG
from climate_vit.options.common import PathLike
from climate_vit.options.rollout import ComputeOptions, ForecastFileOptions
from climate_vit.outputs import MODEL_FILE, claimed
from climate_vit.outputs.destination import Destination
from climate_vit.parallel.cluster import is_rank_zero, launched_group
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices, require_devices
from climate_vit.times import Calendar

T = TypeVar("T")


class TrainedModel:
    """A trained model: a `Forecaster` or a `Predictor`."""

    def __init__(self, steppers: Sequence[Stepper], label: str) -> None:
        self.steppers, self.stepper, self.label = steppers, steppers[0], label
        self._device = self.stepper.device

    @classmethod
    def load(cls, model: PathLike, device: str = "auto") -> Self:
        """Load a run folder, its `model.safetensors`, "hub:NAME" or "hf:OWNER/REPO"."""
        return cls(load_steppers(model, device), str(model))

    @property
    def card(self) -> ModelCard:
        return self.stepper.card

    @property
    def grid(self) -> Grid:
        """The grid of its output."""
        return self.card.grid

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the configuration that it was trained with."""
        return deepcopy(dict(self.card.config))

    @property
    def channels(self) -> list[str]:
        """The channels that it gives."""
        return [channel.name for channel in self.card.channels]

    @property
    def is_ensemble(self) -> bool:
        """Whether it draws members."""
        return self.card.architecture.noise > 0

    @property
    def step(self) -> str:
        """The time between its states, such as `6h`."""
        card = self.card
        return Calendar(card.calendar).format_step(card.step)

    @property
    def periods(self) -> dict[str, str]:
        """The `train`, `val` and `test` periods."""
        return dict(self.card.periods)

    def climatology(self, times: object) -> xr.Dataset:
        """The climatology of the training period, in physical units; NaN where it is masked.

        `times` is a time, a period, or a list or index of them. A period gives each of its steps.
        """
        return climatology_of(self.stepper, self.label, times)

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the model to a `.safetensors` file, or into a folder. Returns the file.

        `overwrite` replaces only a climate-vit model, and never the one that this was loaded from.
        """
        path = Path(path).expanduser()
        file = path if path.suffix == ".safetensors" else path / MODEL_FILE
        sources = [self.label, Path(self.label) / MODEL_FILE]
        with Destination(file, "import", overwrite, sources).staged() as stage:
            save_model(self.steppers, stage)
        return file

    def on(self, process_group: ProcessGroup) -> Self:
        """Moves it to this rank's own GPU, where a process group has several."""
        if process_group.size > 1 and self._device.type == "cuda":
            for stepper in self.steppers:
                stepper.to(torch.device("cuda", process_group.local_rank))
        return self

    def _run(
        self,
        plan: Callable[[], Forecast],
        keywords: Mapping[str, Any],
        consume: Callable[[Forecast], T],
    ) -> T:
        """On each device, plan the forecast and hand it to a writer."""
        count = ComputeOptions.from_keywords(keywords).devices
        require_devices(count, self._device.type, FLAG.devices)
        if count > 1 and self._device.index and not launched_group():
            raise InputError(
                f"{FLAG.device} {self._device} names one GPU, and {FLAG.devices} asks for {count}. "
                "Choose several GPUs with CUDA_VISIBLE_DEVICES."
            )

        def job(process_group: ProcessGroup) -> T:
            self.on(process_group)
            forecast = plan()
            return consume(Divided(forecast, process_group) if process_group.size > 1 else forecast)

        with closing_files():
            return on_devices(count, job)

    def _write(
        self,
        plan: Callable[[], Forecast],
        out: PathLike,
        keywords: Mapping[str, Any],
        inputs: Sequence[object],
    ) -> None:
        """Streams the forecast to `out`, which may replace none of the `inputs`."""
        file = ForecastFileOptions.from_keywords({"out": out, **keywords})
        path = Path(out).expanduser()
        writer = writer_for(path, file.layout)
        boundary = keywords.get("boundary")
        destination = forecast_destination(path, file.overwrite, [self, *inputs], boundary)

        def write(forecast: Forecast) -> None:
            if is_rank_zero():
                writer(forecast, destination)
            else:
                discard(forecast)

        with claimed(path) if is_rank_zero() else nullcontext():
            self._run(plan, keywords, write)


def load_steppers(model: PathLike, device: str) -> list[Stepper]:
    place = choose_device(device)
    steppers = load_model(model_path(model, device_memory(place)))
    try:
        return [stepper.to(place) for stepper in steppers]
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The weights of {model} do not fit in what is free of {device_name(place)}. "
            f"End other programs on it, or choose another {FLAG.device}."
        ) from error
