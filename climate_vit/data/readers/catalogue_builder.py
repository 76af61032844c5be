"""Opening the sources one by one, and collecting the fields for a catalogue."""

from dataclasses import replace

import xarray as xr

from climate_vit.console import log, progress
from climate_vit.data.conventions.date_decoding import with_dates
from climate_vit.data.conventions.wrf import from_wrf, is_wrf
from climate_vit.data.readers.fields import Field, fields_of
from climate_vit.data.readers.formats import Opened, open_source
from climate_vit.data.readers.reduced_grids import on_regular_grid
from climate_vit.data.readers.series import Series, series_of
from climate_vit.data.readers.sources import Source
from climate_vit.data.readers.time_labels import MOVED_TO_STARTS, with_interval_labels
from climate_vit.data.readers.winds import with_true_winds
from climate_vit.errors import InputError, listing
from climate_vit.migrations.monthly_data import end_stamps_note
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import ReadOptions

ODD_ADVICE = (
    "Only single levels and pressure levels can be read, along times, leads and members. Select "
    "one value of any other axis, in a file of its own. If it is the time, give it units such as "
    "'hours since 1970-01-01'."
)


class CatalogueBuilder:
    """The fields and series found so far. `odd` names the fields on unsupported levels.

    `reduced_grids` has the usual spacing of each reduced Gaussian grid, by its name.
    """

    def __init__(self, read_options: ReadOptions) -> None:
        self.read_options = read_options
        self.fields: list[Field] = []
        self.series: list[Series] = []
        self.odd: dict[str, None] = {}
        self.reduced_grids: dict[str, float] = {}

    def add(self, source: Source, dataset: xr.Dataset) -> bool:
        """Adds a dataset's fields and series, and says whether it had any that can be read."""
        dataset = with_dates(from_wrf(dataset, source.label) if is_wrf(dataset) else dataset)
        dataset, reduced = on_regular_grid(dataset, self.read_options.resolution, source.label)
        if reduced:
            self.reduced_grids[str(reduced)] = reduced.usual_spacing
        fields = list(fields_of(source, dataset, self.read_options))
        series = list(series_of(source, dataset, self.read_options))
        self.odd |= {f"{f.name} on the axis '{f.odd_axis}'": None for f in fields if f.odd_axis}
        self.fields += [field for field in fields if not field.odd_axis]
        self.series += series
        return bool(series) or any(not field.odd_axis for field in fields)

    def add_all(self, sources: list[Source], forecasts: bool) -> None:
        with progress("Opening files", len(sources)) as show:
            for done, unopened in enumerate(sources):
                show(done)
                for opened in open_source(unopened):
                    self._add_opened(opened, forecasts, len(sources) > 1)

    def _add_opened(self, opened: Opened, forecasts: bool, one_of_many: bool) -> None:
        """A file that was named is read or refused; one that was found may be passed over."""
        source, odd_before, held = opened.source, set(self.odd), False
        self.odd |= dict.fromkeys(opened.odd)
        ours = not forecasts and any(FORMAT_ATTRIBUTE in each.attrs for each in opened.datasets)
        if ours and source.named:
            raise InputError(
                f"{source.label} is a forecast or scores file, not reanalysis. "
                "Check the order of the arguments."
            )
        for dataset in opened.datasets:
            with dataset:
                held |= not ours and self.add(source, dataset)
        if held or not one_of_many:
            return
        odd = [name for name in self.odd if name not in odd_before]
        if source.named:
            has = f"has only {listing(odd)}" if odd else "has no latitude-longitude field to read"
            raise InputError(
                f"{source.label} {has}. Leave it out. {ODD_ADVICE if odd else ''}".strip()
            )
        if not odd:
            cause = "an output of climate-vit" if ours else "no latitude-longitude fields"
            log.info(f"Passing over {source.label}: {cause}.")

    def settled_options(self, label: str) -> ReadOptions:
        """The options, with the resolution that reduced Gaussian grids were given by default."""
        if not self.reduced_grids:
            return self.read_options
        degrees = self.read_options.resolution or max(self.reduced_grids.values())
        log.info(
            f"{label} lies on the reduced Gaussian grid {listing(self.reduced_grids)}. It is "
            f"regridded as it is read, conserving area means, to data.resolution={degrees:g}."
        )
        return replace(self.read_options, resolution=degrees)

    def usable(self, label: str) -> list[Field]:
        """The fields, once all sources are added. Logs those that are passed over."""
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
        for warning in dict.fromkeys(field.axes.layout.warning for field in fields):
            if warning:
                log.warning(f"{label}: {warning}")
        fields = with_true_winds(with_interval_labels(fields), self.read_options, label)
        if self.read_options.equal_months and any(f.moved == MOVED_TO_STARTS for f in fields):
            log.info(end_stamps_note(label))
        return fields
