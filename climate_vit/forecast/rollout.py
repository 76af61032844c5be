"""A model run from starts in a record, as a forecast that is computed while it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.data.forecasts import Forecast
from climate_vit.data.record import Record
from climate_vit.data.states import States
from climate_vit.data.units import conversion
from climate_vit.data.windows import Cadence
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.reach import forecasts, require_reach
from climate_vit.model.step import Stepper
from climate_vit.times import format_duration

PRECISIONS = ("float32", "bf16")


def cadence_of(card: ModelCard) -> Cadence:
    return Cadence(card.step, card.offset, card.architecture.past, "the model's")


def starts_and_leads(
    card: ModelCard, record: Record, start: object, every: object, lead: object
) -> tuple[np.ndarray, np.ndarray]:
    cadence = cadence_of(card)
    leads = cadence.leads(lead)
    when = cadence.newest(record) if start is None else record.calendar.period(start, "--start")
    return cadence.starts(record, when, every), leads


class Rollout(Forecast):
    """A start with holes in its history is refused or, unless `strict`, comes out as missing."""

    def __init__(
        self,
        stepper: Stepper,
        record: Record,
        starts: np.ndarray,
        leads: np.ndarray,
        label: str,
        precision: str = "float32",
        combine: str = "equal",
        strict: bool = True,
    ) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"--precision {precision} is unknown. Use {' or '.join(PRECISIONS)}.")
        card = stepper.card
        require_reach(card, int(leads[-1]), combine)
        self.caveat, self._combine = card.caveat, combine
        self.label, self.starts, self.leads = label, starts, leads
        self.grid, self.calendar, self.channels = card.grid, record.calendar, card.channels
        self.periods = card.periods
        self.reading = replace(record.catalogue.reading, step=None)
        self.simulated = card.simulated or record.catalogue.simulated
        self._valid = stepper.valid.cpu().numpy()
        self.masks = {
            channel.name: ~valid
            for channel, valid in zip(card.channels, self._valid, strict=True)
            if not valid.all()
        }
        self.stepper, self._precision, self._strict = stepper, precision, strict
        self._shifts = card.step * np.arange(1 - card.architecture.past, 1)
        self._states = States(record, (starts[:, None] + self._shifts).ravel())
        self._first_hole = ""

    def history(self, starts: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """The (start, history, channel, row, column) states of the starts that have no holes."""
        times = starts[:, None] + self._shifts
        self._states.forget_before(int(times.min()))
        valid = self._valid[: len(self.stepper.card.inputs)]
        states = self._states.at(times.ravel()).reshape(*times.shape, *valid.shape)
        holes = (np.isnan(states) & valid).sum((3, 4))
        if holes.any() and not self._first_hole:
            start, state, column = np.argwhere(holes)[0]
            channel, time = self.channels[column], int(times[start, state])
            self._first_hole = (
                f"{self._states.record.where(channel, time)}: {channel} has "
                f"{holes[start, state, column]:,} missing values at {self.calendar.format(time)}, "
                f"which the start {self.calendar.format(starts[start])} needs."
            )
        if holes.any() and self._strict:
            raise InputError(f"{self._first_hole} Repair the file, or choose another start.")
        whole = ~holes.any((1, 2))
        return torch.from_numpy(states[whole]).to(self.stepper.mean.device), whole

    def reads(self, path: Path) -> bool:
        sources = {field.source for field in self._states.record.catalogue.fields}
        return str(path.resolve()) in {source.location for source in sources if source}

    def why_missing(self) -> str:
        return self._first_hole

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        history, whole = self.history(starts)
        step, wanted = self.stepper.card.step, set(leads.tolist())
        times = torch.from_numpy(starts[whole]).to(history.device)
        steps = int(leads[-1]) // step
        states = forecasts(self.stepper, history, times, steps, self.calendar, self._combine)
        for lead in range(step, steps * step + 1, step):
            values = np.full((len(starts), *self._valid.shape), np.nan, dtype=np.float32)
            if whole.any():
                low = self._precision == "bf16"
                with torch.no_grad(), torch.autocast(history.device.type, torch.bfloat16, low):
                    values[whole] = next(states).cpu().numpy()
                self._require_finite(values[whole], starts[whole], lead)
            if lead in wanted:
                yield self._as(channels, values)[:, None]

    def _require_finite(self, values: np.ndarray, starts: np.ndarray, lead: int) -> None:
        broken = np.argwhere((~np.isfinite(values) & self._valid).any((2, 3)))
        if len(broken):
            raise ClimateVitError(
                f"The forecast from {self.calendar.format(starts[broken[0, 0]])} blew up: "
                f"{self.channels[broken[0, 1]]} is not finite at {format_duration(lead)}. "
                "Use a shorter --lead, or a model trained on longer rollouts."
            )

    def _as(self, channels: Sequence[Channel], values: np.ndarray) -> np.ndarray:
        if tuple(channels) == self.channels:
            return values
        own = {channel.name: n for n, channel in enumerate(self.channels)}
        maps = []
        for channel in channels:
            units = self.channels[own[channel.name]].units
            convert = conversion(units, channel.units)
            if convert is None:
                raise InputError(
                    f"{self.label} gives {channel} in '{units}', which cannot be converted to "
                    f"'{channel.units}'."
                )
            maps.append(convert(values[:, own[channel.name]]))
        return np.stack(maps, 1, dtype=np.float32)
