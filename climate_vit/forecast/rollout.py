"""A model run from starts in a record, as a forecast that is computed while it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.states import States
from climate_vit.data.assembly.windows import Cadence
from climate_vit.data.conventions.units import conversion
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError
from climate_vit.forecast.boundary import Boundary
from climate_vit.forecast.plausibility import Watch
from climate_vit.model.card import ModelCard
from climate_vit.model.network import noise
from climate_vit.model.step.leads import forecasts, require_reach
from climate_vit.model.step.stepper import RolloutInputs, Stepper

PRECISIONS = ("float32", "bf16")
DEFAULT_MEMBERS = 8
_MOST_MEMBERS = 1000
_PASS_CELLS = 2**20


def cadence_of(card: ModelCard) -> Cadence:
    return Cadence(card.step, card.offset, card.architecture.past, "the model's")


def starts_and_leads(
    card: ModelCard, record: Record, start: object, every: object, lead: object
) -> tuple[np.ndarray, np.ndarray]:
    cadence = cadence_of(card)
    leads = cadence.leads(lead)
    when = cadence.newest(record) if start is None else record.calendar.period(start, "--start")
    return cadence.starts(record, when, every), leads


def _members(card: ModelCard, label: str, members: int | None, seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed is {seed}; it must be from 0 to 2^63.")
    if members is None:
        return DEFAULT_MEMBERS if card.architecture.noise else 1
    if not card.architecture.noise:
        raise no_ensemble(label)
    if not 1 <= members <= _MOST_MEMBERS:
        raise InputError(f"--members is {members}; it must be from 1 to {_MOST_MEMBERS}.")
    return members


def no_ensemble(label: str) -> InputError:
    return InputError(
        f"--members needs an ensemble model, and {label} is none. Leave it out, or train one with "
        "train.ensemble=true (init=MODEL starts from trained weights)."
    )


class Rollout(Forecast):
    """A start with holes in its history is refused or, unless `strict`, comes out as missing.

    A member's noise follows from `seed`, its start and its number, and from nothing else.
    """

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
        members: int | None = None,
        seed: int = 0,
    ) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"--precision {precision} is unknown. Use {' or '.join(PRECISIONS)}.")
        card = stepper.card
        require_reach(card, int(leads[-1]), combine)
        self.members, self._seed = _members(card, label, members, seed), seed
        self.caveat, self._combine, self.record = card.caveat, combine, record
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
        self._first_hole, self._watch = "", Watch(stepper, record.calendar)
        self.boundary: Boundary | None = None

    def take(self, boundary: Boundary) -> None:
        """The rim is then the driver's forecast and not ours, so it is masked."""
        driver, rim = boundary.driver, boundary.rim.mask
        self.boundary, self.future = boundary, driver.future
        self.simulated |= driver.simulated
        self.masks = {c.name: ~v | rim for c, v in zip(self.channels, self._valid, strict=True)}
        # What the driver was trained on is not unseen weather for this forecast either.
        self.periods = {**self.periods, **{f"boundary {k}": v for k, v in driver.periods.items()}}
        self.label = f"{self.label} driven by {driver.label}"
        if driver.future:
            self.caveat = (
                f"{self.caveat} The rim comes from reanalysis later than the start, so this uses "
                "future information, and is no forecast that could have been made."
            ).strip()

    @property
    def batch_size(self) -> int:
        own = super().batch_size
        return min(own, self.boundary.driver.batch_size) if self.boundary else own

    def excursions(self) -> dict[str, tuple[int, str]]:
        return self._watch.found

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
                f"{self.record.where(channel, time)}: {channel} has "
                f"{holes[start, state, column]:,} missing values at {self.calendar.format(time)}, "
                f"which the start {self.calendar.format(starts[start])} needs."
            )
        if holes.any() and self._strict:
            raise InputError(f"{self._first_hole} Repair the file, or choose another start.")
        whole = ~holes.any((1, 2))
        return torch.from_numpy(states[whole]).to(self.stepper.mean.device), whole

    def initial(self, starts: np.ndarray) -> np.ndarray:
        """(start, channel, row, column) at lead 0; NaN for a channel that no start holds."""
        history, whole = self.history(starts)
        values = np.full((len(starts), *self._valid.shape), np.nan, np.float32)
        values[whole, : history.shape[2]] = history[:, -1].cpu().numpy()
        return values

    def reads(self, path: Path) -> bool:
        sources = {field.source for field in self.record.catalogue.fields}
        if self.boundary and Path(self.boundary.driver.label).resolve() == path.resolve():
            return True
        return str(path.resolve()) in {source.location for source in sources if source}

    def why_missing(self) -> str:
        return self._first_hole

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        history, whole = self.history(starts)
        step, wanted = self.stepper.card.step, set(leads.tolist())
        steps = np.arange(step, leads[-1] + 1, step)
        states = self._computed(history, starts[whole], steps)
        for lead in steps.tolist():
            values = np.full((len(starts), self.members, *self._valid.shape), np.nan, np.float32)
            if whole.any():
                low = self._precision == "bf16"
                with torch.no_grad(), torch.autocast(history.device.type, torch.bfloat16, low):
                    state = next(states)
                self._watch.check(state, starts[whole], lead)
                values[whole] = state.cpu().numpy()
            if self.boundary:
                values[..., self.boundary.rim.mask] = np.nan
            if lead in wanted:
                yield self._as(channels, values)

    def _computed(
        self, history: torch.Tensor, starts: np.ndarray, leads: np.ndarray
    ) -> Iterator[torch.Tensor]:
        """(start, member, channel, row, column) at every step. Many members go a few at a time."""
        count, device, boundary = len(starts) * self.members, history.device, self.boundary
        rims = boundary and boundary.stream(starts, leads, history[:, -1].cpu().numpy())
        rim: np.ndarray = np.zeros(0)

        def driven(rows: np.ndarray, members: np.ndarray, state: torch.Tensor) -> torch.Tensor:
            assert boundary
            goal = rim[rows, members % rim.shape[1]] if self.members > 1 else rim[rows].mean(1)
            own = state[:, : goal.shape[1]].flatten(2)[..., boundary.rim.cells].cpu().numpy()
            change = torch.from_numpy(boundary.rim.extended(np.nan_to_num(goal - own))).to(state)
            state[:, : goal.shape[1]] += change
            return self.stepper.bounded(state)

        runs, size = [], max(_PASS_CELLS // self._valid.size, 1)
        for some in np.array_split(np.arange(count), -(-count // size)):
            rows, members = np.divmod(some, self.members)
            times, numbers = (torch.from_numpy(x).to(device) for x in (starts[rows], members))
            rollout_inputs = RolloutInputs(
                noise.key(self._seed, times, numbers),
                drive=partial(driven, rows, members) if boundary else None,
            )
            arguments = history[rows], times, len(leads), self.calendar, self._combine
            runs.append(forecasts(self.stepper, *arguments, rollout_inputs))
        for _ in leads:
            rim = next(rims) if rims else rim
            yield torch.cat([next(run) for run in runs]).unflatten(0, (-1, self.members))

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
            maps.append(convert(values[:, :, own[channel.name]]))
        return np.stack(maps, 2, dtype=np.float32)
