"""The attributes that say how scores were made."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import version
from itertools import pairwise
from typing import Any

from climate_vit.data.assembly.windows import window_of
from climate_vit.data.forecasts.wrappers import Regridded
from climate_vit.errors import listing
from climate_vit.migrations import FORMAT_VERSIONS
from climate_vit.options import FLAG
from climate_vit.origin import (
    FUTURE_ATTRIBUTE,
    MEAN_ATTRIBUTE,
    OVERLAP_ATTRIBUTE,
    Origin,
    blend_attributes,
)
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.privacy import file_name, without_folders
from climate_vit.times import format_duration
from climate_vit.verify.baselines import TRAINING_MEAN, ClimatologyEnsemble, DampedPersistence
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.climate import ReferenceClimate
from climate_vit.verify.evaluation.names import NamedForecasts
from climate_vit.verify.evaluation.times import model_periods
from climate_vit.verify.scoring_plan import ScoringPlan


def provenance(
    named: NamedForecasts, plan: ScoringPlan, climate: ReferenceClimate, caveats: Caveats
) -> dict[str, Any]:
    truth, scored = plan.dataset, plan.forecasts.values()
    simulated = truth.catalogue.simulated or any(each.simulated for each in scored)
    future = any(each.future for each in scored)
    overlap = " and ".join(sorted(caveats.overlaps))
    forecasts = [
        f"{name}: {plan.forecasts[name].label}"
        + "".join(f"; {key} {when}" for key, when in model_periods(source, truth.calendar).items())
        for name, source in named.sources.items()
    ]
    settings = [
        f"{name}: " + "; ".join(f"{key} {value}" for key, value in each.settings.items())
        for name, each in plan.forecasts.items()
        if each.settings
    ]
    regridded = [name for name, each in plan.forecasts.items() if isinstance(each, Regridded)]
    is_blended = {
        system: any(plan.forecasts[name].origin.blended for name in seeds)
        for system, seeds in named.given_systems.items()
    }
    window = window_of(truth)
    origin = {
        FUTURE_ATTRIBUTE: str(future).lower(),
        OVERLAP_ATTRIBUTE: overlap,
        **({MEAN_ATTRIBUTE: format_duration(window.length)} if window else {}),
        "simulated": str(simulated).lower(),
        **blend_attributes(is_blended),
    }
    texts = {
        "title": Origin.of(origin).titled(f"Scores of {listing(named.given_systems, 4)}"),
        "command": _command(sys.argv),
        "version": f"climate-vit {version('climate-vit')}",
        "forecasts": "\n".join(forecasts),
        "settings": "\n".join(settings),
        "data": truth.label,
        "stations": plan.stations.observations.label if plan.stations else "",
        "grid": str(truth.grid),
        "regridded": listing([*regridded, "truth"] if truth.is_regridded else regridded),
        "starts": f"{len(plan.starts):,} in {truth.calendar.between(*plan.starts[[0, -1]])}",
        "climatology": plan.climatology.label if plan.climatology else "none",
        **({"preindustrial": climate.preindustrial.label} if climate.preindustrial else {}),
        "baselines": "\n".join(_baselines(plan, climate)),
        "weights": "sin(upper edge) - sin(lower edge) of each row, where the truth exists",
        "intervals": f"95 %, {_method(plan)}; differences are paired. "
        "A group's variance of seeds is added, with Welch's t",
        "warnings": "\n".join(caveats.warnings),
        "notes": "\n".join(caveats.notes),
    }
    # Scores are passed on, so they name files and not their folders.
    labels = [truth.label, *(source.label for source in named.sources.values())]
    for key, text in texts.items():
        texts[key] = _with_file_names(text, labels, keep=list(plan.forecasts))
    return {FORMAT_ATTRIBUTE: FORMAT_VERSIONS["scores"], **origin, **texts}


def _with_file_names(text: str, labels: Sequence[str], keep: Sequence[str]) -> str:
    """The text without folders, except in the forecasts' names in `keep`, such as `swin/seed0`."""
    for label in sorted(labels, key=len, reverse=True):
        if os.path.exists(label) and label not in keep:
            text = text.replace(label, file_name(label))
    names = "|".join(rf"^{re.escape(name)}:|'{re.escape(name)}'" for name in keep)
    parts = re.split(f"({names})", text, flags=re.MULTILINE)
    parts[::2] = map(without_folders, parts[::2])
    return "".join(parts)


def _command(words: Sequence[str]) -> str:
    """The command line without folders. The output does not exist yet, so its flag marks it."""
    shown = [file_name(words[0])]
    for before, word in pairwise(words):
        flag, equals, value = word.partition("=")
        if before == FLAG.out or os.path.exists(word):
            shown.append(file_name(word))
        elif equals and (flag == FLAG.out or os.path.exists(value)):
            shown.append(f"{flag}={file_name(value)}")
        else:
            shown.append(without_folders(word))
    return shlex.join(shown)


def _method(plan: ScoringPlan) -> str:
    if plan.rules.climate_years:
        return "from the slowest variations of the years around their trend"
    return f"by a circular block bootstrap over {plan.starts_word}"


def _baselines(plan: ScoringPlan, climate: ReferenceClimate) -> list[str]:
    """A line on each baseline that the attribute `climatology` does not describe."""
    lines = []
    for name, each in plan.forecasts.items():
        if isinstance(each, ClimatologyEnsemble):
            counts = " to ".join(map(str, sorted({each.fewest_members, each.members})))
            lines.append(f"{name}: the same date and hour in {counts} years of {climate.period}")
        elif isinstance(each, DampedPersistence):
            lines.append(
                f"{name}: the climatology, plus the anomaly of the window that ends at the start, "
                f"times a factor for each channel and lead that is fitted to {climate.period}"
            )
        elif name == TRAINING_MEAN and plan.is_baseline(name):
            lines.append(f"{name}: each cell's mean over {climate.period}")
    return lines
