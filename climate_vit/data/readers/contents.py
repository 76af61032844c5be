"""What the sources hold, gathered as they are opened one by one."""

import xarray as xr

from climate_vit.console import log, progress
from climate_vit.data.readers.fields import Field, fields_of
from climate_vit.data.readers.formats import open_source
from climate_vit.data.readers.series import Series, series_of
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError, listing
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.reading import Reading

ODD_ADVICE = (
    "Only single levels and pressure levels can be read, along times, leads and members. Select "
    "one value of any other axis, in a file of its own."
)


class Contents:
    """Maps, series with no map, and the names of the fields on `odd` levels."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.fields: list[Field] = []
        self.series: list[Series] = []
        self.odd: dict[str, None] = {}

    def add(self, source: Source | None, dataset: xr.Dataset) -> bool:
        """Says whether it held anything."""
        fields = list(fields_of(source, dataset, self.reading))
        series = list(series_of(source, dataset, self.reading))
        self.odd |= {f"{f.name} on the axis '{f.odd_axis}'": None for f in fields if f.odd_axis}
        self.fields += [field for field in fields if not field.odd_axis]
        self.series += series
        return bool(fields or series)

    def add_all(self, sources: list[Source], forecasts: bool) -> None:
        with progress("Opening files", len(sources)) as show:
            for done, unopened in enumerate(sources):
                show(done)
                for source, datasets, odd in open_source(unopened):
                    self.odd |= dict.fromkeys(odd)
                    for dataset in datasets:
                        with dataset:
                            self._add_unless_ours(source, dataset, forecasts, len(sources) > 1)

    def _add_unless_ours(
        self, source: Source, dataset: xr.Dataset, forecasts: bool, one_of_many: bool
    ) -> None:
        ours = FORMAT_ATTRIBUTE in dataset.attrs and not forecasts
        if ours and source.named:
            raise InputError(
                f"{source.label} is a forecast or scores file, not reanalysis. "
                "Check the order of the arguments."
            )
        if (ours or not self.add(source, dataset)) and one_of_many:
            cause = "an output of climate-vit" if ours else "no latitude-longitude fields"
            log.info(f"Passing over {source.label}: {cause}.")

    def usable(self, label: str) -> list[Field]:
        """The fields, once all sources are in. Says what is passed over."""
        fields, odd = self.fields, list(self.odd)
        if odd and all(field.naming.static for field in fields):
            raise InputError(f"{label} has {listing(odd)}. {ODD_ADVICE}")
        if not (fields or self.series):
            raise InputError(
                f"{label} holds no field with a latitude and a longitude axis. If its axes have "
                "other names, give them the units degrees_north and degrees_east."
            )
        if odd:
            log.info(f"{label}: passing over {listing(odd, 30)}.")
        names = {n for field in fields for n in (field.name, field.naming.channels[0].name)}
        names |= {field.coverage.quantity for field in fields if field.coverage}
        for name in self.reading.accumulation.keys() - names:
            if not name.startswith("forecast."):
                log.warning(f"data.accumulation.{name} has no effect: {label} has no {name}.")
        # Beside means over the same intervals, a total stays at their common label.
        if not any(map(_is_interval_statistic, fields)):
            fields = [field.at_interval_ends() for field in fields]
        return fields


def _is_interval_statistic(field: Field) -> bool:
    methods = str(field.variable.attrs.get("cell_methods", ""))
    return not field.coverage and any(f"time: {how}" in methods for how in ("mean", "max", "min"))
