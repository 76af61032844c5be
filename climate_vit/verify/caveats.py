"""The warnings and notes that a reader of the scores must see."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.privacy import file_name, without_folders
from climate_vit.times import Period, format_duration
from climate_vit.verify.report.leads import unreliable_intervals
from climate_vit.verify.scoring import Accumulator

_SCENARIO = re.compile(r"ssp\d{3}|rcp\d\d")
# How a period reads, by the first word of its name.
_STAGES = {
    "": "",
    "init": "earlier ",
    "also": "further ",
    "boundary": "boundary's ",
    "input": "input's ",
}


class Caveats:
    """An evaluation's warnings and notes. Each goes to stderr, the scores and the report."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.notes: list[str] = []
        # `training`, `validation` or both, where a model has seen some of the scored times.
        self.overlaps: set[str] = set()

    def warn(self, text: str) -> None:
        log.warning(text)
        self.warnings.append(text)

    def note(self, text: str) -> None:
        log.info(text)
        self.notes.append(text)

    def check_periods(self, name: str, periods: Mapping[str, Period], times: np.ndarray) -> None:
        """Warn where a model has seen scored times. Keys are such as `train` and `init val`."""
        titles = {"train": "training", "val": "validation"}
        for split, period in periods.items():
            *stage, kind = split.split()
            if kind in titles and (count := period.holds(times).sum()):
                self.overlaps.add(titles[kind])
                title = _STAGES[" ".join(stage[:1])] + titles[kind]
                self.warn(
                    f"{count:,} of the {len(times):,} scored times overlap the {title} period of "
                    f"'{name}', {period}. Its scores are not those of unseen weather."
                )

    def check_scenario(self, name: str, forcings: str, truth: GriddedDataset) -> None:
        """Warn where the names of a projection's forcings and of the truth's files disagree."""
        given = set(_SCENARIO.findall(without_folders(forcings).lower()))
        files = " ".join(file_name(field.label) for field in truth.fields)
        if given and (true := set(_SCENARIO.findall(files.lower()))) and not given & true:
            self.warn(
                f"By the files' names, '{name}' has the forcings of {listing(sorted(given))}, and "
                f"the truth is a run of {listing(sorted(true))}. Give the forcings of that run."
            )

    def check_climatology(self, period: Period, times: np.ndarray) -> None:
        if count := period.holds(times).sum():
            self.warn(
                f"{count:,} of the {len(times):,} scored times overlap the climatology's period, "
                f"{period}. That flatters the climatology and biases the ACC."
            )

    def check_scores(self, scores: xr.Dataset, accumulator: Accumulator) -> None:
        sums = accumulator.sums
        for name in accumulator.plan.forecasts:
            if starts := sums.incomplete[name]:
                self.warn(
                    f"'{name}' repeats missing values of the data in {len(starts):,} "
                    f"{accumulator.plan.starts_word}, and is scored on the cells that it has."
                )
        if sums.incomplete_truth:
            self.note(
                f"The truth has missing values in {listing(sums.incomplete_truth)}; those "
                "cells are not scored."
            )
        self._check_events(scores)
        self._check_stations(scores)
        if text := unreliable_intervals(scores):
            self.note(text)

    def _check_events(self, scores: xr.Dataset) -> None:
        if "frequency_bias" not in scores:
            return
        never = scores.frequency_bias.isnull().all(["model", "region", "lead_hours"])
        if events := scores.event.values[never.values].tolist():
            self.note(
                f"The truth never has {' or '.join(events)}. Such an event has no frequency bias, "
                "and its other scores say little."
            )

    def _check_stations(self, scores: xr.Dataset) -> None:
        if "station_counts" not in scores:
            return
        counts = scores.station_counts.to_series()
        if not counts["values used"]:
            raise InputError(f"{FLAG.stations} has no usable row: {_counted(counts)}.")
        faults = counts.filter(regex="impossible|contradict|without a")
        if len(faults):
            self.warn(f"Left out of the scores at stations: {_counted(faults)}.")


def _counted(counts: pd.Series) -> str:
    return "; ".join(f"{cause} ({count:,})" for cause, count in counts.items())


def scorable_starts(
    truth: GriddedDataset, starts: np.ndarray, leads: np.ndarray, caveats: Caveats
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and leads that the truth can verify. The others are reported."""
    verified = np.isin(starts[:, None] + leads, truth.times)
    if not verified.any():
        valid = truth.calendar.between(starts[0] + leads[0], starts[-1] + leads[-1])
        raise InputError(
            f"No time in common: the forecast is valid in {valid}, and {truth.label} runs from "
            f"{truth.span}. Give the truth for those times, or other starts with {FLAG.start}."
        )
    if len(unverified := leads[~verified.any(0)]):
        caveats.note(
            f"{len(unverified)} of the {len(leads)} leads are left out, since the truth has none "
            f"of their valid times. The first is {format_duration(int(unverified[0]))}."
        )
    leads, verified = leads[verified.any(0)], verified[:, verified.any(0)]
    if short := int((~verified.all(1)).sum()):
        caveats.warn(
            f"{short:,} of {len(starts):,} starts reach past the end of the truth or into a gap, "
            "and are left out at those leads. The column `starts` counts what each lead has."
        )
    starts = starts[verified.any(1)]
    known = np.isin(starts, truth.times)
    if known.any() and not known.all():
        caveats.warn(
            f"{(~known).sum():,} starts are left out, since the truth lacks the start time that "
            "persistence needs."
        )
        starts = starts[known]
    return starts, leads
