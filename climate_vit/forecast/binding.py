"""Matching a model to data: as it was trained, or adapted to what it declares that it accepts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from climate_vit.channels import Channel, pick
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.segments import member_numbers
from climate_vit.data.opendata.analyses import FetchedAnalyses
from climate_vit.data.opendata.portal import CREDIT
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.starting.substitutes import (
    StartDataset,
    lack_of,
    sources_of,
    substitutes_for,
)
from climate_vit.forecast.transferred_statistics import inherited_statics, statistics_without_data
from climate_vit.grid import Grid
from climate_vit.hub.starts import OTHER_START, open_start_warning
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.transfer import carry_weights
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import Calendar

_NCEP = "kwbc"


def bind(
    steppers: Sequence[Stepper],
    data: Data,
    read_options: ReadOptions,
    names: Sequence[str] | None = None,
    stand_ins: Mapping[str, str] | None = None,
    every_member: bool = False,
) -> tuple[Stepper, StartDataset]:
    """The stepper that suits the data, and the dataset of its prognostic channels.

    A model that was pre-trained on several datasets has a stepper for each. An exact match wins.
    With `every_member`, the `data.member` that the model was trained with does not hold.
    """
    catalogues: dict[str, Catalogue] = {}
    matches, errors = [], []
    for stepper in steppers:
        card, onto = stepper.card, None
        # The model's own step does the thinning.
        own = replace(card.read_options.updated(read_options), step=None)
        if every_member:
            own = replace(own, member=read_options.member)
        if isinstance(data, FetchedAnalyses):
            # The names, units and periods of the training files say nothing of these.
            if not (read_options.region or read_options.resolution):
                onto = card.grid
            own = replace(read_options, region=own.region, resolution=own.resolution, step=None)
        catalogue = catalogues.get(repr(own)) or open_catalogue(data, own)
        if isinstance(data, FetchedAnalyses):
            catalogue = replace(catalogue, label=data.label)
        catalogues[repr(own)] = catalogue
        catalogue.require_members(read_options.member)
        try:
            _require_step(card, read_options)
            dataset = _dataset(stepper, catalogue, names, stand_ins, onto)
            dataset.require_maps(dataset.channels)
            _require_grid(card, dataset)
        except InputError as error:
            errors.append(error)
            continue
        dataset.note = _origin(card, data, dataset)
        is_exact = dataset.channels == card.prognostic and dataset.grid.matches(card.grid)
        if is_exact and not dataset.substitutes:
            return stepper, dataset
        matches.append((is_exact, len(dataset.channels), stepper, dataset))
    if not matches:
        raise errors[0]
    is_exact, _, stepper, dataset = max(matches, key=lambda match: match[:2])
    return stepper if is_exact else _adapted(stepper, dataset), dataset


def _dataset(
    stepper: Stepper,
    catalogue: Catalogue,
    names: Sequence[str] | None,
    named: Mapping[str, str] | None,
    onto: Grid | None,
) -> StartDataset:
    card = stepper.card
    substitutes = substitutes_for(card, named, lambda channel: catalogue.holds(channel.name))
    have = {c.name for c in card.prognostic if c in substitutes or catalogue.holds(c.name)}
    channels = _channels(card, catalogue, names, have)
    if lacking := [c for c in channels if c not in substitutes and not catalogue.holds(c.name)]:
        catalogue.ask_about(lacking[0].name)
        raise lack_of(catalogue.label, lacking, [*catalogue.channels, *catalogue.series])
    used = {c: each for c, each in substitutes.items() if c in (*channels, *card.forcings)}
    if idle := [c for c, each in substitutes.items() if c not in used and not each.derived]:
        raise InputError(f"{FLAG.stand_ins} {idle[0]}: {FLAG.variables} leaves it out. Drop one.")
    if not (sources := sources_of(channels, used)):
        raise InputError(f"{FLAG.stand_ins} leaves no channel to read from the data. Name fewer.")

    def read_from(own: Catalogue) -> StartDataset:
        return StartDataset(GriddedDataset(own, sources, onto), channels, stepper, used)

    members = {n: read_from(own) for n, own in _members(catalogue, sources).items()}
    dataset = next(iter(members.values()), None) or read_from(catalogue)
    dataset.members = members
    return dataset


def _members(catalogue: Catalogue, channels: Sequence[Channel]) -> dict[int, Catalogue]:
    """The catalogue of each member that the channels have, unless `data.member` picks one."""
    read_options = catalogue.read_options
    if read_options.member is not None:
        return {}
    fields = [f for f in catalogue.varying if any(f.level_of(c) is not None for c in channels)]
    numbers = member_numbers(fields)
    return {n: replace(catalogue, read_options=replace(read_options, member=n)) for n in numbers}


def _origin(card: ModelCard, data: Data, dataset: GriddedDataset) -> str:
    """A sentence on a start that is known to come from a weather service's daily runs."""
    if isinstance(data, FetchedAnalyses):
        regridded = ", regridded to the model's grid" if dataset.is_regridded else ""
        origin = f"The start is the initial state of the IFS, HRES T0 ({CREDIT}){regridded}."
        return f"{origin} {open_start_warning(card)}".strip()
    if any(field.dataset.attrs.get("GRIB_centre") == _NCEP for field in dataset.fields):
        return f"The start comes from NCEP, as the GFS does. {OTHER_START}"
    return ""


def _channels(
    card: ModelCard, catalogue: Catalogue, names: Sequence[str] | None, have: set[str]
) -> list[Channel]:
    """`have` names the model's own channels that are in the data, or have a substitute."""
    accepts, usable = card.architecture.accepts, list(card.prognostic)
    if "levels" in accepts and (names is not None or not {c.name for c in usable} <= have):
        # Statistics for a new level come from two that are known.
        counts = Counter(channel.variable for channel in card.prognostic if channel.level)
        others = [c for c in catalogue.channels if c.level and counts[c.variable] > 1]
        usable += [c for c in others if c.name not in {own.name for own in card.all_channels}]
        have = have | {channel.name for channel in others}
    channels = usable
    if names is not None:
        named = pick([*usable, *card.diagnostics], names, f"{FLAG.variables}: for this model")
        channels = [channel for channel in named if channel in usable]
        if not channels:
            raise InputError(
                f"{FLAG.variables} needs one of the model's inputs, {listing(usable, 40)}."
            )
        if "subset" not in accepts and channels != usable:
            raise InputError(
                f"{FLAG.variables}: this model needs all of {listing(usable, 40)}. Only climax and "
                "aurora take a subset."
            )
    elif "subset" in accepts:
        channels = [channel for channel in usable if channel.name in have] or usable
    return channels


def _require_step(card: ModelCard, read_options: ReadOptions) -> None:
    if read_options.step_seconds not in (None, card.step):
        step = Calendar(card.calendar).format_step(card.step)
        raise InputError(
            f"data.step={read_options.step} cannot be obeyed: the model forecasts in steps of "
            f"{step}. Leave it out, or train a model with that step. To space the starts, use "
            f"{FLAG.every}."
        )


def _require_grid(card: ModelCard, dataset: GriddedDataset) -> None:
    accepts, own, grid = card.architecture.accepts, card.grid, dataset.grid
    if not (
        own.matches(grid)
        or ("crop" in accepts and own.has_block(grid))
        or ("resolution" in accepts and own.covers(grid))
    ):
        raise InputError(
            f"The grid of {dataset.label} is {grid}, but the model's is {own}. Give data on the "
            "model's grid, bring it there with data.region and data.resolution, or fine-tune the "
            "model with init=."
        )


def _adapted(source: Stepper, dataset: GriddedDataset) -> Stepper:
    """The same weights on the dataset's channels and grid, with a caveat that says so."""
    old = source.card
    have, maps = dataset.read_statics()
    used = [n for n, channel in enumerate(have) if channel in old.statics]
    statics = inherited_statics(
        source, dataset.grid, [have[n] for n in used], torch.from_numpy(maps[used])
    )
    # A light decoder knows only the tokens of the channels and the grid that it was trained on.
    diagnostics = tuple(channel for channel in old.diagnostics if channel not in old.decoded)
    card = replace(
        old,
        grid=dataset.grid,
        channels=(*dataset.channels, *diagnostics),
        statics=statics.channels,
        diagnostics=diagnostics,
        decoded=(),
    )
    with torch.random.fork_rng(devices=[]):
        stepper = Stepper(card, statistics_without_data(source, card, statics))
    if untrained := carry_weights([source], stepper).new:
        raise InputError(
            f"The model has no weights for {listing(untrained, 3)}, which {dataset.label} needs. "
            "Fine-tune it with init=."
        )
    changes: dict[str, Sequence[object]] = {
        "without": [channel for channel in old.channels if channel not in card.channels],
        "with the new levels": [
            channel for channel in card.channels if channel not in old.channels
        ],
        "on the grid": [] if old.grid.matches(card.grid) else [card.grid],
    }
    told = "; ".join(f"{what} {listing(items)}" for what, items in changes.items() if items)
    caveat = f"The model runs {told}. It was not trained so: check its scores, or fine-tune it."
    stepper.card = replace(card, caveat=f"{old.caveat} {caveat}".strip())
    return stepper.to(source.device).eval()
