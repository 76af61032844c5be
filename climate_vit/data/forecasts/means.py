"""A forecast's means over consecutive windows of leads, made while it is read."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.start_times import nearest_multiples
from climate_vit.data.assembly.windows import Window
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.base import Forecast, ForecastWrapper
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.forecasts.summed import part_of
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.times import Calendar, format_duration


class LeadMeans(ForecastWrapper):
    """Means over the windows that end at `leads`, and the accumulations over them.

    It holds one running sum, however long the window. The source may itself be of shorter means.
    """

    def __init__(
        self, source: Forecast, window: Window, leads: np.ndarray, channels: Sequence[Channel]
    ) -> None:
        super().__init__(source)
        self.window, self.leads, self.channels = window, leads, tuple(channels)
        self._length, self._step = window.length, _spacing(source, window)
        self.settings = {**source.settings, "mean": str(window)}
        parts = {channel.name: self._part(channel).name for channel in channels}
        self.masks = {name: source.masks[p] for name, p in parts.items() if p in source.masks}

    def _part(self, channel: Channel) -> Channel:
        """The source's channel that is added up, in this one's units."""
        part = accumulation_period(channel) and part_of(channel, self.source.channels, step=1)
        return Channel(part.variable, None, channel.units) if part else channel

    def _terms(self, channel: Channel, ends: np.ndarray) -> np.ndarray:
        """(window, term): the source's leads that are added up."""
        spacing = accumulation_period(self._part(channel)) or self._step
        return np.asarray(ends[:, None] - np.arange(0, self._length, spacing))

    def covers(self, channel: Channel, leads: np.ndarray) -> np.ndarray:
        terms = self._terms(channel, leads)
        covered = self.source.covers(self._part(channel), terms.ravel())
        return np.asarray(covered.reshape(terms.shape).all(1))

    def initial(self, starts: np.ndarray) -> np.ndarray:
        return Forecast.initial(self, starts)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        terms = [set(self._terms(channel, leads).ravel().tolist()) for channel in channels]
        counts = [1 if accumulation_period(c) else self._length // self._step for c in channels]
        needed, ends = np.array(sorted(set().union(*terms))), set(leads.tolist())
        states = self.source.stream(starts, needed, [self._part(c) for c in channels])
        sums = np.zeros((len(starts), self.members, len(channels), *self.grid.shape))
        for lead, values in zip(needed.tolist(), states, strict=True):
            is_term = np.array([lead in own for own in terms])
            np.add(sums, values, out=sums, where=is_term[:, None, None])
            del values
            if lead in ends:
                yield (sums / np.array(counts)[:, None, None]).astype(np.float32)
                sums.fill(0)


def means_of(forecast: Forecast, mean: object) -> Forecast:
    """The means over every whole window of the forecast. Without `mean`, the forecast itself."""
    if mean is None:
        return forecast
    length = forecast.calendar.duration(mean, FLAG.mean)
    window = Window(length, step_for(forecast, length))
    if forecast.window == window:
        return forecast
    channels = summable(forecast.channels, window, [forecast])
    return LeadMeans(forecast, window, window_ends(forecast, window), channels)


def require_whole_steps(length: int, step: int, owner: str) -> None:
    """`owner` is such as `the model's`."""
    if length % step:
        raise InputError(
            f"{FLAG.mean} {format_duration(length)} is not a multiple of {owner} step of "
            f"{format_duration(step)}. Use {nearest_multiples(length, step, Calendar())}."
        )


def require_whole_windows(lead: int, length: int) -> None:
    if lead % length:
        raise InputError(
            f"{FLAG.lead} {format_duration(lead)} ends inside a window of "
            f"{format_duration(length)}, whose mean would be incomplete. "
            f"Use {nearest_multiples(lead, length, Calendar())}."
        )


def step_for(forecast: Forecast, length: int) -> int:
    """The finest spacing of leads that fills most windows, as leads may thin out on the way."""
    asked = f"{FLAG.mean} {format_duration(length)}"
    if own := forecast.window:
        if length % own.length:
            raise InputError(
                f"{asked}: {forecast.label} holds means over {format_duration(own.length)} "
                "already. Give a multiple of that, or leave it out."
            )
        return own.step
    apart = np.diff(forecast.leads[forecast.leads > 0], prepend=0)
    # A lead that is merely missing spoils its window, and is no reason to thin out the others.
    thins_out = len(apart) > 2 and np.all(np.diff(apart) >= 0) and apart[-1] == apart[-2]
    spacings = np.unique(apart)[: None if thins_out else 1].tolist()
    steps = [step for step in spacings if length % step == 0]
    if spacings and not steps:
        require_whole_steps(length, spacings[0], "the forecast's")
    step: int = max(steps, key=lambda n: len(_whole(forecast.leads, length, n)), default=length)
    if step == length and isinstance(forecast, StoredForecast) and _has_states(forecast):
        raise InputError(
            f"{asked}: {forecast.label} has no more than one lead in a window, so there is nothing "
            "to average. If it holds means, give its leads bounds, and its fields the "
            "cell_methods 'time: mean'."
        )
    if spacings and step > spacings[0]:
        log.info(
            f"{forecast.label} thins out, so means take its leads {format_duration(step)} apart."
        )
    return step


def window_ends(forecast: Forecast, window: Window) -> np.ndarray:
    """The leads that end a window of which the forecast has every state."""
    if forecast.window and forecast.window.length == window.length:
        return forecast.leads
    ends = _whole(forecast.leads, window.length, _spacing(forecast, window))
    last = int(forecast.leads[-1])
    if not len(ends):
        raise InputError(
            f"{forecast.label} has no whole window for a mean {window}: its leads are "
            f"{listing(format_duration(int(lead)) for lead in forecast.leads[::-1])}. Give a "
            f"longer forecast, or a shorter {FLAG.mean}."
        )
    if len(broken := np.setdiff1d(np.arange(0, last, window.length) + window.length, ends)):
        log.warning(
            f"{forecast.label} has only part of each window that ends at "
            f"{listing(format_duration(int(end)) for end in broken)}. Those are left out."
        )
    return ends


def summable(
    channels: Sequence[Channel], window: Window, forecasts: Sequence[Forecast]
) -> list[Channel]:
    """The window's channels, without the accumulations that a forecast cannot sum over it."""
    kept, causes = [], []
    for channel in dict.fromkeys(map(window.channel, channels)):
        lacking = [each for each in forecasts if not _can_sum(each, channel)]
        if accumulation_period(channel) and lacking:
            causes.append(
                f"There is no {channel}: the accumulations of {lacking[0].label} do not cover a "
                f"window of {format_duration(window.length)} without gaps."
            )
        else:
            kept.append(channel)
    if not kept:
        raise InputError(f"{causes[0]} Leave out {FLAG.mean}.")
    for cause in causes:
        log.warning(cause)
    return kept


def _can_sum(forecast: Forecast, total: Channel) -> bool:
    part = part_of(total, forecast.channels, step=1)
    if part is None or isinstance(forecast, StoredForecast) or not len(forecast.leads):
        return part is not None and forecast.gives(total)
    return (accumulation_period(part) or 0) % math.gcd(*forecast.leads.tolist()) == 0


def _has_states(forecast: Forecast) -> bool:
    return not all(map(accumulation_period, forecast.channels))


def _spacing(source: Forecast, window: Window) -> int:
    """How far apart the source's maps are that make a mean."""
    return source.window.length if source.window else window.step


def _whole(leads: np.ndarray, length: int, step: int) -> np.ndarray:
    on_step = leads[(leads > 0) & (leads % step == 0)]
    numbers, counts = np.unique(-(-on_step // length), return_counts=True)
    return np.asarray(length * numbers[counts == length // step])
