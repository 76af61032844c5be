"""Matching a model to data: as it was trained, or adapted to what it declares that it accepts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from climate_vit.channels import Channel, pick
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.regrid import covers, is_block
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.inheritance import inherited_statics, statistics_without_data
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.transfer import carry_weights
from climate_vit.reading import Reading


def bind(
    steppers: Sequence[Stepper], data: Data, reading: Reading, names: Sequence[str] | None = None
) -> tuple[Stepper, Record]:
    """The stepper that suits the data, and the record of its prognostic channels.

    Of several data sets in pre-training, one that matches exactly comes first.
    """
    catalogues: dict[str, Catalogue] = {}
    matches, errors = [], []
    for stepper in steppers:
        # The model's own step does the thinning.
        own = replace(stepper.card.reading.updated(reading), step=None)
        catalogue = catalogues.get(repr(own)) or open_catalogue(data, own)
        catalogues[repr(own)] = catalogue
        catalogue.require_members(reading.member)
        try:
            record = Record(catalogue, _channels(stepper.card, catalogue, names))
            _require_grid(stepper.card, record)
        except InputError as error:
            errors.append(error)
            continue
        if record.channels == stepper.card.prognostic and record.grid.matches(stepper.card.grid):
            return stepper, record
        matches.append((stepper, record))
    if not matches:
        raise errors[0]
    stepper, record = max(matches, key=lambda match: len(match[1].channels))
    return _adapted(stepper, record), record


def _channels(card: ModelCard, catalogue: Catalogue, names: Sequence[str] | None) -> list[Channel]:
    accepts, usable = card.architecture.accepts, list(card.prognostic)
    have = {channel.name for channel in usable if catalogue.holds(channel.name)}
    if "levels" in accepts and (names is not None or not {c.name for c in usable} <= have):
        # Statistics for a new level come from two that are known.
        counts = Counter(channel.variable for channel in card.prognostic if channel.level)
        others = [c for c in catalogue.channels if c.level and counts[c.variable] > 1]
        usable += [c for c in others if c.name not in {own.name for own in card.all_channels}]
    channels = usable
    if names is not None:
        named = pick([*usable, *card.diagnostics], names, "--variables: for this model")
        channels = [channel for channel in named if channel in usable]
        if not channels:
            raise InputError(f"--variables needs one of the model's inputs, {listing(usable, 40)}.")
        if "subset" not in accepts and channels != usable:
            raise InputError(
                f"--variables: this model needs all of {listing(usable, 40)}. Only climax and "
                "aurora take a subset."
            )
    elif "subset" in accepts:
        channels = [channel for channel in usable if channel.name in have] or usable
    catalogue.require(channels, "the model")
    return channels


def _require_grid(card: ModelCard, record: Record) -> None:
    accepts, own, grid = card.architecture.accepts, card.grid, record.grid
    if not (
        own.matches(grid)
        or ("crop" in accepts and is_block(own, grid))
        or ("resolution" in accepts and covers(own, grid))
    ):
        raise InputError(
            f"The grid of {record.label} is {grid}, but the model's is {own}. Give data on the "
            "model's grid, bring it there with data.region and data.resolution, or fine-tune the "
            "model with init=."
        )


def _adapted(source: Stepper, record: Record) -> Stepper:
    old = source.card
    have, maps = record.read_statics()
    used = [n for n, channel in enumerate(have) if channel in old.statics]
    statics = inherited_statics(
        source, record.grid, [have[n] for n in used], torch.from_numpy(maps[used])
    )
    # A light decoder knows only the tokens of the channels and the grid that it was trained on.
    diagnostics = tuple(channel for channel in old.diagnostics if channel not in old.decoded)
    card = replace(
        old,
        grid=record.grid,
        channels=(*record.channels, *diagnostics),
        statics=statics.channels,
        diagnostics=diagnostics,
        decoded=(),
    )
    with torch.random.fork_rng(devices=[]):
        stepper = Stepper(card, statistics_without_data(source, card, statics))
    if untrained := carry_weights([source], stepper).new:
        raise InputError(
            f"The model has no weights for {listing(untrained, 3)}, which {record.label} needs. "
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
