"""A trained model, as users hold it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from climate_vit.data.catalogue import Data, PathLike, open_catalogue
from climate_vit.data.fields import close_files
from climate_vit.data.record import Record
from climate_vit.errors import InputError
from climate_vit.forecast.files import check_destination, write_forecast
from climate_vit.forecast.layout import ForecastLayout
from climate_vit.forecast.rollout import Rollout, cadence_of, model_record
from climate_vit.model.devices import choose_device
from climate_vit.model.file import load_model
from climate_vit.model.step import Stepper
from climate_vit.reading import Reading
from climate_vit.times import format_duration


class Forecaster:
    """A trained model. Get one from `climate_vit.train` or `Forecaster.load`."""

    def __init__(self, stepper: Stepper, label: str) -> None:
        self.stepper, self.label = stepper, label

    @classmethod
    def load(cls, model: PathLike, device: str = "auto") -> "Forecaster":
        """Load a run folder, or its `model.safetensors`."""
        return cls(load_model(Path(model).expanduser()).to(choose_device(device)), str(model))

    @property
    def channels(self) -> list[str]:
        return [channel.name for channel in self.stepper.card.channels]

    @property
    def step(self) -> str:
        return format_duration(self.stepper.card.step)

    @property
    def periods(self) -> dict[str, str]:
        """The `train`, `val` and `test` periods."""
        return dict(self.stepper.card.periods)

    def __repr__(self) -> str:
        card = self.stepper.card
        return (
            f"<Forecaster {card.architecture.name}: {', '.join(self.channels)} "
            f"every {self.step} on {card.grid}>"
        )

    def rollout(
        self,
        fields: Data,
        start: object = None,
        lead: object = "5d",
        every: object = None,
        *,
        precision: str = "float32",
        **keys: Any,
    ) -> xr.Dataset:
        """Forecast into memory, at every step up to `lead`.

        `fields` is a dataset or paths. `start` is a time or a period, by default the newest time.
        `keys` are the `data.*` keys for reading, where they differ from those of training.
        """
        rollout = self.plan(fields, start, lead, every, precision, Reading.parse(keys))
        forecast = ForecastLayout(rollout).in_memory()
        close_files()
        return forecast

    def rollout_to(
        self,
        out: PathLike,
        fields: Data,
        start: object = None,
        lead: object = "5d",
        every: object = None,
        *,
        precision: str = "float32",
        overwrite: bool = False,
        **keys: Any,
    ) -> None:
        """Like `rollout`, but streamed to a `.nc` file or `.zarr` store, in constant memory."""
        path = Path(out).expanduser()
        check_destination(path, overwrite)
        rollout = self.plan(fields, start, lead, every, precision, Reading.parse(keys))
        if rollout.reads(path):
            raise InputError(f"--out {path} is part of the data. Choose another name.")
        write_forecast(rollout, path)
        close_files()

    def record(self, fields: Data, reading: Reading) -> Record:
        """The data, read as it was for training. The model's own step does the thinning."""
        card = self.stepper.card
        reading = replace(card.reading.updated(reading), step=None)
        return model_record(card, open_catalogue(fields, reading))

    def plan(
        self,
        fields: Data,
        start: object,
        lead: object,
        every: object,
        precision: str,
        reading: Reading,
    ) -> Rollout:
        """A checked rollout that has not yet run."""
        cadence = cadence_of(self.stepper.card)
        leads = cadence.leads(lead)
        record = self.record(fields, reading)
        when = cadence.newest(record) if start is None else record.calendar.period(start, "--start")
        starts = cadence.starts(record, when, every)
        return Rollout(self.stepper, record, starts, leads, self.label, precision)
