"""A trained model, as users hold it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from climate_vit.console import log
from climate_vit.data.catalogue import Data, PathLike
from climate_vit.data.fields import close_files
from climate_vit.errors import InputError
from climate_vit.forecast.binding import bind
from climate_vit.forecast.files import check_destination, write_forecast
from climate_vit.forecast.layout import ForecastLayout
from climate_vit.forecast.rollout import Rollout, starts_and_leads
from climate_vit.model.devices import choose_device
from climate_vit.model.file import load_model
from climate_vit.model.step import Stepper
from climate_vit.reading import Reading
from climate_vit.times import format_duration


class Forecaster:
    """A trained model. Get one from `climate_vit.train` or `Forecaster.load`."""

    def __init__(self, steppers: Sequence[Stepper], label: str) -> None:
        self.steppers, self.stepper, self.label = steppers, steppers[0], label

    @classmethod
    def load(cls, model: PathLike, device: str = "auto") -> "Forecaster":
        """Load a run folder, or its `model.safetensors`."""
        steppers, place = load_model(Path(model).expanduser()), choose_device(device)
        return cls([stepper.to(place) for stepper in steppers], str(model))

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
        **options: Any,
    ) -> xr.Dataset:
        """Forecast into memory, at every step up to `lead`.

        `fields` is a dataset or paths. `start` is a time or a period, by default the newest time.
        `options` are `precision`, `combine` and `variables`, as the flags of `climate-vit rollout`,
        and the `data.*` keys for reading, where they differ from those of training.
        """
        forecast = ForecastLayout(self._plan(fields, start, lead, every, **options)).in_memory()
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
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Like `rollout`, but streamed to a `.nc` file or `.zarr` store, in constant memory."""
        path = Path(out).expanduser()
        check_destination(path, overwrite)
        rollout = self._plan(fields, start, lead, every, **options)
        if rollout.reads(path):
            raise InputError(f"--out {path} is part of the data. Choose another name.")
        write_forecast(rollout, path)
        close_files()

    def _plan(
        self,
        fields: Data,
        start: object,
        lead: object,
        every: object,
        precision: str = "float32",
        combine: str = "equal",
        variables: Sequence[str] | None = None,
        **keys: Any,
    ) -> Rollout:
        stepper, record = bind(self.steppers, fields, Reading.parse(keys), variables)
        starts, leads = starts_and_leads(stepper.card, record, start, every, lead)
        rollout = Rollout(stepper, record, starts, leads, self.label, precision, combine)
        if rollout.caveat:
            log.warning(rollout.caveat)
        return rollout
