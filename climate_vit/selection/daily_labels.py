"""Pairing daily records by date. Producers label a day with its beginning, noon or end."""

from dataclasses import replace

import numpy as np

from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.times import DAY, format_duration


def label_of_day(fields: list[Field]) -> int | None:
    """The seconds from the beginning of a day to its label; None unless the fields are daily."""
    if any(field.axes.lead_table.any() for field in fields):
        return None
    times = np.concatenate([field.axes.labels["time"] for field in fields])
    hour, *others = np.unique(times % DAY).tolist()
    if others:
        return None
    # An accumulation with time bounds bears the time of its end, which may be on the next day.
    are_ends = all(field.accumulated and field.accumulated.delays for field in fields)
    return int(hour + DAY if are_ends and hour < DAY // 2 else hour)


def labelled_as(catalogue: Catalogue, label: int | None) -> Catalogue:
    """If the record is daily, label each of its days `label` seconds after that day begins."""
    own = label_of_day(catalogue.varying)
    if label is None or own is None or own == label:
        return catalogue
    moved = f"labelled {format_duration(abs(label - own))} {'later' if label > own else 'earlier'}"

    def shifted(field: Field) -> Field:
        labels = field.axes.labels | {"time": field.axes.labels["time"] + (label - own)}
        return replace(field, axes=replace(field.axes, labels=labels), moved=moved)

    fields = [field if catalogue.is_static(field) else shifted(field) for field in catalogue.fields]
    return replace(catalogue, fields=fields)
