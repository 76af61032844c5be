"""The totals that a set of fields can give, in any period."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.intervals import Intervals
from climate_vit.data.conventions.totals import Total, split_period, total_named
from climate_vit.data.readers.coverage import Basis
from climate_vit.data.readers.fields import Field, usable_times
from climate_vit.errors import listing
from climate_vit.times import Calendar, commonest_spacing, distinct, format_duration


class Stock:
    """All the stored totals of one quantity, such as `tp`."""

    def __init__(self, quantity: str, fields: list[Field]) -> None:
        self.quantity, self.fields = quantity, fields
        self.channel = Channel(quantity, None, fields[0].naming.channels[0].units)
        self._gives: dict[int, bool] = {}

    @cached_property
    def intervals(self) -> Intervals:
        ends, periods = [], []
        for field in self.fields:
            assert field.coverage
            own = field.coverage.periods
            present = (own > 0) & usable_times(field)[:, None]
            ends.append((field.axes.labels["time"][:, None] + field.axes.lead_table)[present])
            periods.append(own[present])
        return Intervals(np.concatenate(ends), np.concatenate(periods))

    def gives(self, period: int) -> bool:
        if period not in self._gives:
            self._gives[period] = self.intervals.gives(period)
        return self._gives[period]

    def over(self, period: int) -> Channel:
        return Channel(Total(self.quantity, period).name, None, self.channel.units)

    def default_periods(self, step: int | None) -> list[int]:
        """The stored ones, or the spacing of running sums; the step in place of shorter ones."""
        periods = {f.coverage.only_period for f in self.fields if f.coverage}
        named = {
            f.coverage.only_period for f in self.known_by(Basis.NAME, Basis.ASSUMED) if f.coverage
        }
        if None in periods or len(periods - named) > 1:
            periods = named | self._own_step()
        own = sorted(period for period in periods if period)
        if step and own and own[0] < step and self.gives(step):
            return sorted({max(period, step) for period in own})
        return own

    def known_by(self, *bases: Basis) -> list[Field]:
        return [field for field in self.fields if field.coverage and field.coverage.basis in bases]

    def _own_step(self) -> set[int]:
        spacing = commonest_spacing(distinct(self.intervals.ends))
        if spacing and self.gives(spacing):
            return {spacing}
        return set(self.intervals.lengths[:1].tolist())

    @property
    def is_averaged(self) -> bool:
        """Whether each value is a mean of totals, as in ERA5's monthly means."""
        attrs = self.fields[0].variable.attrs
        by_grib = str(attrs.get("GRIB_stepType")).startswith("avg")
        return by_grib or "time: mean" in str(attrs.get("cell_methods"))

    def shortfall(self, channel: Channel, period: int, step: int, calendar: Calendar) -> str:
        """What it means that a total is shorter than the step, and what to do about it."""
        own, whole = format_duration(period), calendar.format_step(step)
        fix = f"Name {self.over(step)} for all of it."
        if not self.gives(step):
            fix = (
                f"The rest is not in the data, so it cannot be summed: add the times in between, "
                f"or set data.accumulation.{self.fields[0].name}={format_duration(step)} if each "
                "value covers a whole step."
            )
        return f"{channel} is the total over {own} only, of each step of {whole}. {fix}"

    def __str__(self) -> str:
        files = listing(dict.fromkeys(field.label for field in self.fields), 3)
        bases = " and ".join(
            dict.fromkeys(f.coverage.basis.value for f in self.fields if f.coverage)
        )
        lengths = str(self.intervals) or "no time at all"
        return f"{self.quantity} in {files} covers intervals of {lengths}, by {bases}"


def stocks_of(fields: Sequence[Field]) -> dict[str, Stock]:
    by_quantity: dict[str, list[Field]] = {}
    for field in fields:
        if field.coverage:
            by_quantity.setdefault(field.coverage.quantity, []).append(field)
    return {quantity: Stock(quantity, own) for quantity, own in by_quantity.items()}


def total_among(name: str, quantities: Sequence[str]) -> Total | None:
    """The total that a name stands for, if it is of one of these quantities."""
    stem, period = total_named(name) or split_period(name)
    matches = [quantity for quantity in quantities if quantity.lower() == stem.lower()]
    return Total(stem if stem in matches else matches[0], period) if matches and period else None
