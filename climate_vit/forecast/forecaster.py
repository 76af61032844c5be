"""A trained model, as users hold it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr

from climate_vit.console import log
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import InputError
from climate_vit.forecast.binding import bind
from climate_vit.forecast.drivers import drive
from climate_vit.forecast.files import check_destination, write_forecast
from climate_vit.forecast.layout import ForecastLayout
from climate_vit.forecast.rollout import Rollout, starts_and_leads
from climate_vit.model.devices import choose_device
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import load_model
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices, require_devices
from climate_vit.reading import Reading
from climate_vit.times import format_duration

T = TypeVar("T")

_OPTIONS = ("members", "seed", "precision", "combine")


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
        *,
        devices: int = 1,
        **options: Any,
    ) -> xr.Dataset:
        """Forecast into memory, at every step up to `lead`.

        `fields` is a dataset or paths. `start` is a time or a period, by default the newest time.
        `options` are `members`, `seed`, `boundary`, `rim`, `precision`, `combine` and `variables`,
        as the flags of `climate-vit rollout`, and the `data.*` keys for reading, where they differ
        from those of training.
        """

        def job(process_group: ProcessGroup) -> xr.Dataset:
            rollout = self.on(process_group)._plan(fields, start, lead, every, **options)
            forecast = ForecastLayout(rollout, process_group).in_memory()
            close_files()
            return forecast

        return self._on_devices(devices, job)

    def rollout_to(
        self,
        out: PathLike,
        fields: Data,
        start: object = None,
        lead: object = "5d",
        every: object = None,
        *,
        overwrite: bool = False,
        devices: int = 1,
        **options: Any,
    ) -> None:
        """Like `rollout`, but streamed to a `.nc` file or `.zarr` store, in constant memory."""
        path = Path(out).expanduser()
        check_destination(path, overwrite)

        def job(process_group: ProcessGroup) -> None:
            rollout = self.on(process_group)._plan(fields, start, lead, every, **options)
            if rollout.reads(path):
                raise InputError(f"--out {path} is part of the data. Choose another name.")
            write_forecast(ForecastLayout(rollout, process_group), path)
            close_files()

        self._on_devices(devices, job)

    def on(self, process_group: ProcessGroup) -> "Forecaster":
        """Moves it to this rank's own GPU, where a process group has several."""
        if process_group.size > 1 and self.stepper.mean.is_cuda:
            for stepper in self.steppers:
                stepper.cuda(process_group.local_rank)
        return self

    def _on_devices(self, count: int, job: Callable[[ProcessGroup], T]) -> T:
        require_devices(count, self.stepper.mean.device.type, "--devices")
        return on_devices(count, job)

    def _plan(
        self,
        fields: Data,
        start: object,
        lead: object,
        every: object,
        variables: Sequence[str] | None = None,
        **options: Any,
    ) -> Rollout:
        own = {name: options.pop(name) for name in _OPTIONS if name in options}
        boundary, rim = options.pop("boundary", None), options.pop("rim", None)
        reading = Reading.parse(options)
        stepper, record = bind(self.steppers, fields, reading, variables)
        starts, leads = starts_and_leads(stepper.card, record, start, every, lead)
        rollout = Rollout(stepper, record, starts, leads, self.label, **own)
        drive(rollout, boundary, rim, fields, reading)
        if rollout.caveat:
            log.warning(rollout.caveat)
        return rollout
