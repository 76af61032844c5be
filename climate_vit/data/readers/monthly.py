"""Monthly and yearly data, counted in equal months so that its step is one number."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from climate_vit.data.readers.fields import Field
from climate_vit.times import DAY, EQUAL_MONTHS, MONTH, Calendar

_MOST_DRIFT = 3.5 * DAY  # between the last days of the shortest and the longest month


def is_monthly(fields: list[Field], fewest: int = 3) -> bool:
    """Whether each variable has at most one time a month, always at about the same day of it."""
    times: dict[tuple[str, Calendar], list[np.ndarray]] = defaultdict(list)
    for field in fields:
        own = field.axes.labels["time"]
        if field.axes.lead_table.any() or np.any(np.abs(np.diff(own[:3])) < 28 * DAY):
            return False
        times[field.naming.channels[0].variable, field.axes.calendar or Calendar()].append(own)
    for (_, calendar), parts in times.items():
        months, into_month = calendar.months(np.unique(np.concatenate(parts)))
        if len(months) < fewest or not np.diff(months).all() or np.ptp(into_month) > _MOST_DRIFT:
            return False
    return bool(times)


def in_equal_months(field: Field) -> Field:
    """With each time at the beginning of its month, in the 360-day calendar."""
    axes = field.axes
    months, _ = (axes.calendar or Calendar()).months(axes.labels["time"])
    labels = axes.labels | {"time": months * MONTH}
    return replace(field, axes=replace(axes, labels=labels, calendar=EQUAL_MONTHS))
