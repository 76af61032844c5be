"""The longer texts that commands print: the keys of `train`, a track, and the named models."""

from collections.abc import Iterator
from textwrap import fill
from typing import TYPE_CHECKING

from climate_vit.model.architecture import Architecture
from climate_vit.options.declaration import options_of
from climate_vit.options.training_keys import Recipe, SelectionKeys
from climate_vit.read_options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from climate_vit.products.tracking import LowTrack

_INTRODUCTION = """\
Repeating the command continues its run.

keys, given as KEY=VALUE (all optional; what is left out is chosen, printed and stored):
  model                     auto, vit, swin, climax, stormer, aurora, causal or encoder_decoder
  task                      forecasting by default; downscale, interpolate, project, masked,
                            weatherbench, or a file of your own
  init                      a model to fine-tune
  seed                      of the weights, the order of samples and the noise
  trainer.NAME              an argument of Lightning's Trainer, such as trainer.devices=4
"""
_GROUPS = {"data": (SelectionKeys, ReadOptions), "train": (Recipe,), "model": (Architecture,)}


def training_keys() -> str:
    """The end of `train --help`."""
    text = _INTRODUCTION
    for group, declarations in _GROUPS.items():
        text += "\n"
        for name, field in options_of(*declarations).items():
            key = f"  {group}.{name} ".ljust(28)
            help = field.metadata["option"].help
            text += fill(help, 100, initial_indent=key, subsequent_indent=" " * 28) + "\n"
    return text


def track_summary(result: "LowTrack") -> Iterator[str]:
    """A single track fix by fix, or the count of several; then the errors by lead."""
    if len(result.endings) == 1:
        yield from _fixes(result.table)
        yield f"The track ends: {result.endings.cause.item()}."
    else:
        depths = result.table.groupby(["start", "member"]).msl.min() / 100
        yield f"{len(depths):,} tracks, deepest at {depths.min():.0f} to {depths.max():.0f} hPa."
        for cause, count in result.endings.cause.value_counts().items():
            yield f"  {count:,} end because {cause}."
    if result.errors is not None and len(result.errors):
        yield "\nMean errors; a positive one of pressure is a low that is too shallow:"
        yield f"{'Lead, h':>8}{'Tracks':>8}{'Position, km':>14}{'Pressure, hPa':>15}"
        for hours, rows in result.errors.groupby("lead_hours"):
            position, pressure = rows.position_error_km.mean(), rows.msl_error.mean() / 100
            yield f"{hours:>8g}{len(rows):>8}{position:>14.0f}{pressure:>+z15.1f}"


def _fixes(table: "pd.DataFrame") -> Iterator[str]:
    from climate_vit.synoptic.places import Place

    wind = next((name for name in table.columns if name.startswith("wind")), None)
    yield f"{'Valid, UTC':<18}{'Centre':<18}{'msl, hPa':>9}" + (f"  {wind}, m/s" if wind else "")
    for fix in table.to_dict("records"):
        place = Place(round(fix["latitude"], 1), round(fix["longitude"], 1))
        line = f"{str(fix['valid_time'])[:16]:<18}{place!s:<18}{fix['msl'] / 100:>9.1f}"
        yield f"{line}{fix[wind]:>{len(wind) + 7}.1f}" if wind else line


def named_models() -> str:
    from climate_vit.hub.names import PUBLISHED
    from climate_vit.hub.store import cached_models

    published = [f"  {name:<28}{each.summary}" for name, each in PUBLISHED.items()]
    cached = [
        "  {name:<27} {size}, from {repository} at {commit}; licence: {licence}".format_map(model)
        for model in cached_models()
    ]
    return "\n".join(["Published:", *published, "In the cache:", *(cached or ["  none"])])
