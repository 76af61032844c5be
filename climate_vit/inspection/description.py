"""What `inspect` says of a model or a forecast, as plain data and as text."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from climate_vit.channels import Channel
from climate_vit.charts.selection import headline_first
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import listing
from climate_vit.forecast.settings import settings_in_words
from climate_vit.periods import parse_period, split_of
from climate_vit.read_options import ReadOptions
from climate_vit.times import HOUR, Calendar

if TYPE_CHECKING:
    from climate_vit.model.card import ModelCard

Row = tuple[str, str]

_INDENT = 13
_ACCEPTS = {
    "subset": "a subset of its channels",
    "crop": "a part of its grid",
    "levels": "other pressure levels",
    "resolution": "another resolution",
}


def describe_forecast(data: Data, read_options: ReadOptions) -> dict[str, Any]:
    forecast = StoredForecast(data, read_options)
    calendar, caveats = forecast.calendar, [forecast.caveat]
    if forecast.simulated:
        caveats.append("It is of simulated data, not of real weather.")
    if forecast.future and "future information" not in forecast.caveat:
        caveats.append("It uses future information.")
    times = forecast.starts[:, None] + forecast.leads
    for name, text in forecast.periods.items():
        if split_of(name) != "test" and parse_period(text, calendar, name).holds(times).any():
            caveats.append(f"It is valid in its model's {name} period, so its skill may flatter.")
    by_share: dict[str, list[str]] = {}
    for name, mask in forecast.masks.items():
        by_share.setdefault(f"{100 * mask.mean():.3g}%", []).append(name)
    for share, names in by_share.items():
        verb = "is" if len(names) == 1 else "are"
        caveats.append(f"{listing(names)} {verb} never forecast in {share} of the cells.")
    return {
        "label": forecast.label,
        "model": forecast.producer or None,
        "has_leads": forecast.has_leads,
        "periods": dict(forecast.periods),
        "settings": dict(forecast.settings),
        "grid": str(forecast.grid),
        "calendar": calendar.name,
        "starts": [calendar.format(start) for start in forecast.starts],
        "lead_hours": (forecast.leads / HOUR).tolist(),
        "valid": str(calendar.between(times.min(), times.max())),
        "members": forecast.member_numbers.tolist(),
        "channels": _names(forecast.channels),
        "caveats": [caveat for caveat in caveats if caveat],
    }


def describe_model(path: Path) -> dict[str, Any]:
    """A model that was trained on several data sets has an entry of `data_sets` for each."""
    from climate_vit.model.weights.file import load_cards
    from climate_vit.tasks import task_of

    cards = load_cards(path)
    architecture = cards[0].architecture
    sizes = ("width", "depth", "heads", "patch_size")
    return {
        "label": str(path),
        "architecture": architecture.name,
        "plugin": architecture.network or None,
        "sizes": {} if architecture.network else {key: getattr(architecture, key) for key in sizes},
        "ensemble": bool(architecture.noise),
        "objective": cards[0].objective,
        "forecasts": task_of(cards[0]).rolls_out,
        "history": architecture.past,
        "accepts": [_ACCEPTS[name] for name in architecture.accepts],
        "data_sets": [_data_set(card) for card in cards],
        "training": dict(cards[0].training),
        "caveats": list(dict.fromkeys(card.caveat for card in cards if card.caveat)),
    }


def _data_set(card: "ModelCard") -> dict[str, Any]:
    architecture, format_step = card.architecture, Calendar(card.calendar).format_step
    longest = architecture.horizon * card.step if architecture.reach == "direct" else None
    pairing = card.pairing
    return {
        "grid": str(card.grid),
        "inputs": pairing
        and {
            "channels": _names(pairing.channels),
            "grid": str(pairing.grid) if pairing.grid.size > 1 else None,
            "step": format_step(pairing.step) if pairing.step else None,
            "coarsen": pairing.coarsen or None,
        },
        "step": format_step(card.step),
        "first_hour": card.offset / HOUR,
        "longest_lead": longest and format_step(longest),
        "calendar": card.calendar,
        "prognostic": _names(card.prognostic),
        "forcings": _names(card.forcings),
        "diagnostics": _names(card.diagnostics),
        "statics": _names(card.statics),
        "reading": {key: value for key, value in asdict(card.read_options).items() if value},
        "periods": dict(card.periods),
        "simulated": card.simulated,
    }


def _names(channels: Iterable[Channel]) -> list[str]:
    """The headline channels first, then by variable and level."""
    return headline_first([channel.name for channel in sorted(channels, key=lambda c: c.order)])


def forecast_text(forecast: Mapping[str, Any]) -> str:
    starts, members, has_leads = forecast["starts"], forecast["members"], forecast["has_leads"]
    rows = [
        ("Model", forecast["model"] or "not recorded"),
        ("Periods", _pairs(forecast["periods"])),
        *_each("Settings", settings_in_words(forecast["settings"])),
        ("Grid", forecast["grid"]),
        ("Starts" if has_leads else "Times", f"{len(starts):,}: {_abridged(starts)}"),
        ("Leads", _leads(forecast) if has_leads else ""),
        ("Valid", f"{forecast['valid']}, {forecast['calendar']} calendar"),
        ("Members", f"{len(members):,}: {_abridged(members)}" if members[1:] else "1, no ensemble"),
        ("Channels", ", ".join(forecast["channels"])),
        *_each("Caveats", forecast["caveats"] or ["none"]),
    ]
    kind = "a forecast" if has_leads else "a model's predictions at valid times"
    return _text(f"{forecast['label']}: {kind}", rows)


def _leads(forecast: Mapping[str, Any]) -> str:
    leads = [round(hours * HOUR) for hours in forecast["lead_hours"]]
    size, unit = Calendar(forecast["calendar"]).lead_unit(math.gcd(*leads))
    return f"{_abridged([f'{lead / size:g}' for lead in leads])} {unit}"


def model_text(model: Mapping[str, Any]) -> str:
    network = f"the plug-in {model['plugin']}" if model["plugin"] else model["architecture"]
    sizes = _pairs(model["sizes"]).replace("_", " ")
    accepts = ", ".join(model["accepts"]) or "only its own channels and grid"
    predicts = bool(model["data_sets"][0]["inputs"])
    single = "a single prediction" if predicts else "a single forecast"
    task = f"{model['objective']}: run it with `predict`" if predicts else model["objective"]
    rows = [
        ("Network", f"{network}; {sizes}" if sizes else network),
        ("Gives", "an ensemble" if model["ensemble"] else single),
        ("Objective", "" if model["forecasts"] else task),
        ("Accepts", "" if predicts else accepts),
    ]
    for number, data_set in enumerate(model["data_sets"], 1):
        if len(model["data_sets"]) > 1:
            rows.append(("Data set", f"{number} of {len(model['data_sets'])}"))
        rows += _data_set_rows(data_set, model["history"])
    rows += _training_rows(model["training"])
    return _text(f"{model['label']}: a model", [*rows, *_each("Caveats", model["caveats"])])


def _data_set_rows(data_set: Mapping[str, Any], history: int) -> Iterator[Row]:
    step = f"every {data_set['step']}"
    if 0 < data_set["first_hour"] < 24:  # not the month that labels a yearly mean
        step += f" from {data_set['first_hour']:g} h after 00 UTC"
    if inputs := data_set["inputs"]:
        every = f", every {inputs['step']}" if inputs["step"] else ""
        yield "Inputs", ", ".join(inputs["channels"]) + every
        means = f", from means over {n} x {n} cells" if (n := inputs["coarsen"]) else ""
        yield "Input grid", inputs["grid"] + means if inputs["grid"] else ""
        yield "Outputs", f"{', '.join(data_set['diagnostics'])}, {step}"
    else:
        yield "Needs", f"{history} state(s) up to the start, {step}, of the channels below"
        yield "Channels", ", ".join(data_set["prognostic"])
    if data_set["forcings"]:
        yield "Forcings", f"{', '.join(data_set['forcings'])}: read at every step, never forecast"
    if data_set["diagnostics"] and not inputs:
        yield "Diagnostics", f"{', '.join(data_set['diagnostics'])}: forecast, never read"
    if data_set["statics"]:
        yield "Statics", f"{', '.join(data_set['statics'])}: kept in the model"
    yield "Grid", data_set["grid"]
    yield "Longest lead", data_set["longest_lead"] or ""
    yield "Reads with", " ".join(_keys("data", data_set["reading"]))
    kind = "simulated data; " if data_set["simulated"] else ""
    periods = _pairs(data_set["periods"]) or "periods not recorded"
    yield "Trained on", f"{kind}{periods}; {data_set['calendar']} calendar"


def _training_rows(training: Mapping[str, Any]) -> Iterator[Row]:
    if "updates" not in training:
        yield "Trained for", "not recorded"
        return
    yield "Trained for", f"{training['updates']:,} updates in {training['seconds']:,.0f} s"
    if training.get("score"):
        yield "Validation", f"{training['score']}, at update {training['best_update']:,}"
    yield from _each("Notes", training.get("notes", []))


def _keys(prefix: str, values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _keys(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}={value}"


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _abridged(items: Sequence[object]) -> str:
    return listing(items if len(items) <= 6 else [*items[:3], "...", items[-1]])


def _each(title: str, texts: Sequence[str]) -> list[Row]:
    return [("" if number else title, text) for number, text in enumerate(texts)]


def _text(heading: str, rows: Sequence[Row]) -> str:
    """A row without text is left out."""
    wrapper = textwrap.TextWrapper(100, subsequent_indent=" " * _INDENT, break_on_hyphens=False)
    lines = [wrapper.fill(f"{title:<{_INDENT}}{text}") for title, text in rows if text]
    return "\n".join([heading, "", *lines])
