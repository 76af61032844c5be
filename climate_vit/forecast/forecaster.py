"""A trained forecaster, as users hold it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from climate_vit.console import log
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.means import means_of, require_whole_steps, require_whole_windows
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError
from climate_vit.forecast.plan import BoundModel, cadence_of
from climate_vit.forecast.rollout import ModelForecast
from climate_vit.forecast.sensitivity import DifferentiableForecast
from climate_vit.forecast.trained_model import TrainedModel
from climate_vit.forecast.writing.memory import in_memory, lead_by_lead
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG, takes_options
from climate_vit.options.common import Data, PathLike
from climate_vit.options.means import MeanOptions
from climate_vit.options.rollout import ForecastFileOptions, RolloutOptions
from climate_vit.read_options import ReadOptions

_WHEN = ("start", "lead", "every")


class Forecaster(TrainedModel):
    """A model that forecasts. Get one from `climate_vit.train` or `climate_vit.load`."""

    def __init__(self, steppers: Sequence[Stepper], label: str) -> None:
        super().__init__(steppers, label)
        if self.card.pairing:
            raise InputError(
                f"{label} was trained with task={self.card.objective}, and does not step forward "
                "in time. Run it with `climate-vit predict`, or in Python with "
                "`climate_vit.load(MODEL).predict`."
            )

    @property
    def diagnostics(self) -> list[str]:
        """The channels that it forecasts, and never reads."""
        return [channel.name for channel in self.card.diagnostics]

    @property
    def forcings(self) -> list[str]:
        """The channels that it reads at every step, and never forecasts."""
        return [channel.name for channel in self.card.forcings]

    def __repr__(self) -> str:
        card = self.card
        kind = "an ensemble" if self.is_ensemble else "a single forecast"
        text = f"{kind} of {', '.join(self.channels)} every {self.step} on {card.grid}"
        if self.forcings:
            text += f", forced by {', '.join(self.forcings)}"
        return f"<Forecaster {card.architecture.name}: {text}>"

    @takes_options(RolloutOptions, MeanOptions, ReadOptions, positional=_WHEN)
    def rollout(self, fields: Data, **keywords: Any) -> xr.Dataset:
        """Forecast into memory, at every step up to `lead`, or with `mean` for every window.

        `fields` is a dataset, paths or "opendata:ifs". `start` may also be a list or an index.
        The keywords from `region` on are the `data.*` keys, where they differ from training's:
        `member` picks one of an ensemble of analyses, of which each is rolled out otherwise.
        """
        return self._run(lambda: self._averaged(fields, keywords), keywords, in_memory)

    @takes_options(ForecastFileOptions, RolloutOptions, MeanOptions, ReadOptions, positional=_WHEN)
    def rollout_to(self, out: PathLike, fields: Data, **keywords: Any) -> None:
        """Like `rollout`, but streamed to `.nc`, `.zarr` or `.grib2`, in constant memory."""
        inputs = [fields, keywords.get("forcings")]
        self._write(lambda: self._averaged(fields, keywords), out, keywords, inputs)

    @takes_options(RolloutOptions, MeanOptions, ReadOptions, positional=_WHEN, without=["devices"])
    def states(self, fields: Data, **keywords: Any) -> Iterator[xr.Dataset]:
        """A generator of the states of `rollout`, each computed only when it is asked for.

        A state has a variable for each channel on (time, [number,] latitude, longitude), where
        `time` is the start, and the coordinates `prediction_timedelta` and `valid_time`.
        """
        return lead_by_lead(self._averaged(fields, keywords))

    @takes_options(
        RolloutOptions,
        ReadOptions,
        without=["every", "boundary", "rim", "perturb", "precision", "batch_size", "devices"],
    )
    def differentiable(
        self, fields: Data, start: object = None, lead: object = "1d", **keywords: Any
    ) -> DifferentiableForecast:
        """The forecast of one start as torch tensors, with gradients back to its initial states.

        It keeps the activations of every step, so its memory grows with `lead`.
        """
        with closing_files():
            rollout = self._plan(fields, {"start": start, "lead": lead, **keywords})
            return DifferentiableForecast(rollout)

    def _averaged(self, fields: Data, keywords: Mapping[str, Any]) -> Forecast:
        """The plan's forecast, or its means if those are asked for."""
        forecast, mean = self._plan(fields, keywords), keywords.get("mean")
        if mean is not None:
            length = forecast.calendar.duration(mean, FLAG.mean)
            require_whole_steps(length, forecast.stepper.card.step, "the model's")
            require_whole_windows(int(forecast.leads[-1]), length)
        return means_of(forecast, mean)

    def _plan(self, fields: Data, keywords: Mapping[str, Any]) -> ModelForecast:
        """Open every input and refuse what cannot be done, without computing anything."""
        options = RolloutOptions.from_keywords(keywords)
        read_options = ReadOptions.from_keywords(keywords)
        if len(self.steppers) == 1:
            cadence_of(self.card).leads(options.lead)  # refused before any download
        with refusing_unused_keys(read_options):
            model = BoundModel(self.steppers, self.label, fields, options, read_options)
            leads = model.cadence.leads(options.lead)
            forecast = model.forecast(model.starts(), leads)
        if forecast.caveat:
            log.warning(forecast.caveat)
        return forecast
