"""Opening the forecast or reanalysis that a product is made of, and the truth beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.regrid import wanted_grid
from climate_vit.data.assembly.windows import Window
from climate_vit.data.conventions.accumulations import accumulation_named
from climate_vit.data.forecasts.base import Forecast, ForecastWrapper
from climate_vit.data.forecasts.file_kinds import FileKind, kind_of
from climate_vit.data.forecasts.means import means_of, require_whole_steps
from climate_vit.data.forecasts.reanalysis import Reanalysis
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.forecasts.wrappers import OneMember, on_grid
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.sources import refuse_model
from climate_vit.options import FLAG
from climate_vit.products.selection import times_text
from climate_vit.products.wind_speeds import WithWindSpeeds, channels_to_read, derived_speeds
from climate_vit.read_options import ReadOptions
from climate_vit.times import Calendar, commonest_spacing
from climate_vit.verify.evaluation.means import require_known_window

# From the channels on offer to those that a product needs.
ChooseChannels = Callable[[list[Channel]], Sequence[Channel]]


def open_weather(
    data: Data,
    read_options: ReadOptions,
    choose: ChooseChannels,
    names: Sequence[str] = (),
    mean: object = None,
) -> WithWindSpeeds:
    """On offer are the stored channels, wind speeds, and `names` such as `tp24h` that are sums.

    With `mean`, they are means over windows of that length.
    """
    refuse_model(data)
    kind = kind_of(data, read_options)
    if kind is FileKind.REANALYSIS:
        return _open_reanalysis(data, read_options, choose, names, mean)
    if kind is FileKind.MIXED:
        log.warning(
            "The files hold a forecast and reanalysis, and only the forecast is read. Name the "
            f"reanalysis files alone, or as {FLAG.truth}."
        )
    stored: Forecast = StoredForecast(data, read_options)
    if mean is not None and not stored.has_leads:
        raise InputError(f"{FLAG.mean} is a mean over leads, and {stored.label} has none. Drop it.")
    stored = means_of(stored, mean)
    sums = [c for c in _sums(stored.channels, names) if stored.covers(c, stored.leads).any()]
    sums = [] if stored.window else sums
    channels = choose([*stored.channels, *sums, *derived_speeds(stored.channels)])
    forecast = on_grid(stored, wanted_grid(stored.grid, read_options, stored.label))
    if read_options.member is not None:
        forecast = OneMember(forecast, read_options.member)
    weather = WithWindSpeeds(forecast, channels)
    if step := read_options.step_seconds:
        weather.leads = stored.leads[stored.leads % step == 0]
        if not stored.has_leads:
            weather.starts = stored.starts[stored.starts % step == 0]
        if not (len(weather.leads) and len(weather.starts)):
            what = "lead" if stored.has_leads else "time"
            raise InputError(f"data.step={read_options.step} leaves no {what} of {stored.label}.")
    if stored.caveat:
        log.warning(f"{stored.label}: {stored.caveat}")
    return weather


def _open_reanalysis(
    data: Data,
    read_options: ReadOptions,
    choose: ChooseChannels,
    names: Sequence[str],
    mean: object = None,
) -> WithWindSpeeds:
    """`mean` is a duration, or the `Window` of a forecast."""
    catalogue = open_catalogue(data, read_options)
    stored = catalogue.pick(None, FLAG.variables)
    sums = [channel for channel in _sums(stored, names) if catalogue.holds(channel.name)]
    window = mean if isinstance(mean, Window) else None
    if mean is not None and window is None:
        calendar = catalogue.varying[0].axes.calendar or Calendar()
        window = Window(calendar.duration(mean, FLAG.mean), 0)
    if window:
        averaged = dict.fromkeys(map(window.channel, stored))
        stored, sums = [channel for channel in averaged if catalogue.holds(channel.name)], []
        if lacking := [channel for channel in averaged if channel not in stored]:
            gaps = f"The accumulations of {catalogue.label} do not add up to {listing(lacking)}."
            if not stored:
                raise InputError(f"{gaps} Give accumulations without gaps.")
            log.warning(gaps)
    channels = choose([*stored, *sums, *derived_speeds(stored)])
    dataset = GriddedDataset(catalogue, channels_to_read(channels, stored))
    if window and not window.step:
        require_whole_steps(window.length, dataset.step or window.length, "the data's")
    reanalysis = Reanalysis(dataset, window=window and window.sampled(dataset.step))
    if not len(reanalysis.starts):
        raise InputError(
            f"{catalogue.label} has no time with all of {listing(reanalysis.channels)}. Choose "
            f"fewer with {FLAG.variables}."
        )
    return WithWindSpeeds(reanalysis, channels)


def _sums(stored: Sequence[Channel], names: Sequence[str]) -> list[Channel]:
    """The named accumulations that are stored only over other periods."""
    units = {each.quantity: c.units for c in stored if (each := accumulation_named(c.name))}
    named = dict.fromkeys(filter(None, map(accumulation_named, names)))
    channels = [Channel(a.name, None, units[a.quantity]) for a in named if a.quantity in units]
    return [channel for channel in channels if channel not in stored]


def reanalysis_options(forecast: Forecast, read_options: ReadOptions) -> ReadOptions:
    """How to read reanalysis beside a forecast: as its model did, unless keys say otherwise."""
    given = replace(read_options, step=None, member=None)
    return replace(forecast.read_options, step=None).updated(given)


def open_truth(
    data: Data | None, forecast: Forecast, read_options: ReadOptions, times: np.ndarray
) -> WithWindSpeeds | None:
    """Reanalysis of a forecast's channels, with some of `times`; of means, if it holds means."""
    if data is None:
        return None
    flag = FLAG.truth
    if forecast.is_reanalysis:
        raise InputError(f"{flag} needs a forecast to compare with, and {forecast.label} is none.")

    def shared_channels(offered: list[Channel]) -> list[Channel]:
        names = {channel.name for channel in offered}
        shared = [channel for channel in forecast.channels if channel.name in names]
        if not shared:
            raise InputError(
                f"{flag} has none of {listing(forecast.channels)}. It has {listing(offered, 40)}."
            )
        if lacking := [channel for channel in forecast.channels if channel not in shared]:
            log.warning(f"{flag} lacks {listing(lacking)}, so there is no truth to show for that.")
        return shared

    own, names = reanalysis_options(forecast, read_options), [c.name for c in forecast.channels]
    truth = _open_reanalysis(data, own, shared_channels, names, forecast.window)
    stored = forecast
    while isinstance(stored, ForecastWrapper):
        stored = stored.source
    require_known_window(stored, commonest_spacing(truth.starts))
    if truth.calendar != forecast.calendar:
        raise InputError(
            f"{flag} has the {truth.calendar.name} calendar and {forecast.label} the "
            f"{forecast.calendar.name} one, so they have no time in common."
        )
    if not np.isin(times, truth.starts).any():
        raise InputError(
            f"{flag} holds {times_text(truth, truth.starts)}, but none of the valid times: "
            f"{times_text(truth, np.unique(times))}."
        )
    return truth
