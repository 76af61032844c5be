"""The unit in which a report gives its leads."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from climate_vit.errors import listing
from climate_vit.times import count_of

_HOURS_IN = {"": 1, "h": 1, "days": 24, "months": 30 * 24, "years": 360 * 24}


class LeadUnit(NamedTuple):
    """Hours; days for means; months or years for such data. Files always hold `lead_hours`.

    Scores without leads have a unit without a name, which says nothing of their one lead.
    """

    name: str = "h"

    @classmethod
    def of(cls, scores: xr.Dataset) -> "LeadUnit":
        return cls(scores.attrs.get("lead_unit", "h") if has_leads(scores) else "")

    @property
    def hours(self) -> int:
        return _HOURS_IN[self.name]

    def number(self, hours: float) -> str:
        return f"{hours / self.hours:g}"

    def text(self, hours: float) -> str:
        """Such as `6 h`, `1 month` or `2 years`."""
        return count_of(hours, self.hours, self.name) if self.name else ""

    def after(self, hours: float) -> str:
        """The end of a title, such as ` at +6 h`."""
        return f" at +{self.text(hours)}" if self.name else ""

    def at(self, hours: np.ndarray, marked: np.ndarray, most_spans: int = 4) -> str:
        """The leads that a mask marks, as words to append, such as ` at 6-12, 48 h`."""
        if not self.name:
            return ""
        if marked.sum() == 1:
            return f" at {self.text(hours[marked][0])}"
        if marked.all():
            return " at every lead"
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
        spans = [
            "-".join(self.number(hour) for hour in np.unique(hours[[first, stop - 1]]))
            for first, stop in edges.reshape(-1, 2)
        ]
        if len(spans) > most_spans:
            return f" at {marked.sum()} of the {len(marked)} leads"
        return f" at {', '.join(spans)} {self.name}"


def has_leads(scores: xr.Dataset) -> bool:
    """False for a task such as downscaling, whose only lead is 0 and whose starts are times."""
    return bool(scores.lead_hours.values.any())


def cases_word(scores: xr.Dataset) -> str:
    return "starts" if has_leads(scores) else "times"


def unreliable_intervals(scores: xr.Dataset) -> str:
    """A sentence on the leads at which each channel's intervals cannot be trusted, if any."""
    scored = scores.rmse.notnull().any(["model", "region"]).values
    doubtful = ~scores.reliable_interval.values & scored
    if not doubtful.any():
        return ""
    unit, hours = LeadUnit.of(scores), scores.lead_hours.values
    channels = defaultdict(list)
    for name, own, leads in zip(scores["variable"].values, scored, doubtful, strict=True):
        if leads.any():
            channels[unit.at(hours[own], leads[own], len(hours))].append(name)
    places = [f" of {listing(names, 100)}{at}" for at, names in channels.items()]
    return (
        f"There are too few independent {cases_word(scores)} for reliable "
        f"95 % intervals{'' if (doubtful == scored).all() else ';'.join(places)}: they may be "
        "too narrow, and no difference there is marked as significant."
    )


def lead_axis(axes: Axes, hours: np.ndarray, unit: LeadUnit) -> None:
    """For curves drawn against hours. Ticks fall on whole days, months or years."""
    axes.set_xlabel(f"Lead ({unit.name})")
    size = max(unit.hours, 24)
    if hours.max() >= size:
        counts = MaxNLocator(6, steps=[1, 2, 5, 10], integer=unit.hours > 1)
        ticks = size * np.array(counts.tick_values(0, hours.max() / size))
        ticks = ticks[ticks <= hours.max()]
        axes.set_xticks(ticks, [unit.number(tick) for tick in ticks])
    axes.set_xlim(0, max(hours.max(), 1) * 1.02)
    axes.grid(alpha=0.25)
