"""From the keys and the data to the network and the recipe of a run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from climate_vit.channels import Channel, pick
from climate_vit.data.conventions.bounds import is_skewed, limits_of
from climate_vit.data.prepared.storage import Storage
from climate_vit.errors import InputError
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.surplus_row import surplus_row_note
from climate_vit.options import FLAG
from climate_vit.options.training_keys import Recipe
from climate_vit.parallel.group import ProcessGroup
from climate_vit.plugins import network_named
from climate_vit.selection.task_data import Roles
from climate_vit.tasks.paired import PairedTask
from climate_vit.training.budget import Budget
from climate_vit.training.climate import trend_of
from climate_vit.training.losses.errors import error_named
from climate_vit.training.losses.objective import channel_weights
from climate_vit.training.runs.paired_selection import PairedSelection
from climate_vit.training.runs.request import RunRequest
from climate_vit.training.runs.selection import Selection
from climate_vit.training.sizing.climate_rules import choose_coarsening, climate_notes
from climate_vit.training.sizing.network_rules import choose_architecture
from climate_vit.training.sizing.problem import Machine, Problem
from climate_vit.training.sizing.recipe_rules import (
    LongestRuns,
    choose_recipe,
    default_noise,
    nominal_seconds,
)


class Plan:
    """A run's network and recipe: sized for the largest dataset, and fit for the shortest.

    It is made from headers alone. `notes` name each lesser method that size has forced.
    `storages` has one entry for each of the selections' arrays, in their order.
    """

    recipe: Recipe
    notes: list[str]

    def __init__(
        self,
        request: RunRequest,
        selections: Sequence[Selection],
        device: torch.device,
        process_group: ProcessGroup,
        storages: Sequence[Storage] = (),
    ) -> None:
        self.storages = storages
        self.request, self.selections, self.process_group = request, selections, process_group
        largest = max(selections, key=lambda s: s.dataset.grid.size * len(s.dataset.channels))
        pairing, self._preferred = _pairing_of(largest), {}
        if pairing and issubclass(request.task, PairedTask) and not request.sources:
            self._preferred = request.task.preferred_keys(pairing, largest.dataset.grid)
        if batch_size := self._preferred.get("train", {}).get("batch_size"):
            self._preferred["train"]["batch_size"] += -batch_size % process_group.size
        self.problem = Problem(
            largest.dataset.grid,
            largest.dataset.channels,
            len(largest.times("train")),
            largest.step,
            min(s.longest_run(s.dataset.times, "train", 1) for s in selections),
            Machine.of(device, process_group.size if request.train["steps"] is None else None),
            frames=len(pairing.output_offsets) if pairing else 1,
        )
        self.architecture = self._architecture()
        self.fit_to([selection.times("train", "val") for selection in selections])

    def _keys(self, group: str, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys, with the task's preferences for those that are left open."""
        preferred = self._preferred.get(group, {})
        return keys | {key: value for key, value in preferred.items() if keys[key] is None}

    def _architecture(self) -> Architecture:
        request = self.request
        if request.sources:
            architecture = Architecture.of(request.model)
        else:
            architecture = choose_architecture(
                self.problem, self._keys("model", request.model), self._keys("train", request.train)
            )
        if request.train["ensemble"] is not None:
            noise = architecture.noise or default_noise(self.problem, architecture)
            architecture = replace(architecture, noise=noise if request.train["ensemble"] else 0)
        if architecture.conditioning == "clock" and len({s.step for s in self.selections}) > 1:
            raise InputError(
                f"The datasets have different steps, which model={architecture.name} is not "
                "told. Give them one data.step, or use climax, stormer or aurora."
            )
        if architecture.network:
            network_named(architecture.network)
            if len({selection.roles for selection in self.selections}) > 1:
                raise InputError(
                    f"The plug-in '{architecture.network}' takes its channels by position, so "
                    f"{FLAG.also} needs the same ones in every dataset. Set data.variables "
                    "for each."
                )
        return architecture

    def fit_to(self, times: Sequence[np.ndarray]) -> None:
        """Choose the recipe for the usable `times` of each dataset. All must hold samples."""
        architecture, pairs = self.architecture, list(zip(self.selections, times, strict=True))
        longest = LongestRuns(
            train=min(s.longest_run(own, "train", architecture.past) for s, own in pairs),
            val=min(s.longest_run(own, "val", architecture.past) for s, own in pairs),
        )
        tuning = bool(self.request.sources)
        keys = self._keys("train", self.request.train) | {"weights": self._named_weights()}
        if keys["workers"] is None and any(storage.in_place for storage in self.storages):
            keys["workers"] = self.problem.machine.decoding_workers(self.process_group.local_size)
        recipe, self.notes = choose_recipe(self.problem, architecture, keys, longest, tuning)
        error_named(recipe.loss)
        devices = self.process_group.size
        if recipe.batch_size % devices:
            near = math.ceil(recipe.batch_size / devices) * devices
            raise InputError(
                f"train.batch_size is {recipe.batch_size}, the total over all devices, and does "
                f"not divide among {devices}. Set train.batch_size={near}."
            )
        longest_stride = 1 if tuning else architecture.strides[-1]
        steps = max(recipe.rollout, architecture.forced_steps, longest_stride)
        for selection, own in pairs:
            channel_weights(self.trained(selection.roles), recipe.channel_weights, recipe.weights)
            selection.require_samples(own, "train", architecture.past, steps)
            selection.require_samples(own, "val", architecture.past, recipe.val_steps)
            selection.require_samples(own, "val", architecture.past, recipe.blend_steps)
        self.recipe = recipe

    def _named_weights(self) -> dict[str, float]:
        """`train.weights`, under each channel's own spelling."""
        trained = {c: None for selection in self.selections for c in self.trained(selection.roles)}
        where = "train.weights, among the channels that are trained"
        named = {}
        for name, weight in (self.request.train["weights"] or {}).items():
            (channel,) = pick(list(trained), [name], where)
            named[channel.name] = weight
        return named

    def trained(self, roles: Roles) -> list[Channel]:
        frozen = self.request.frozen.card.channels if self.request.frozen else ()
        return [channel for channel in roles.outputs if channel not in frozen]

    @property
    def seconds(self) -> float:
        """How long the run nominally takes."""
        recipe = self.recipe
        return nominal_seconds(
            self.problem, self.architecture, recipe.time, recipe.steps, recipe.batch_size
        )

    def budget(self) -> Budget:
        """A budget whose clock starts now."""
        return Budget(self.recipe.time, self.recipe.steps, self.process_group)

    def card(self, selection: Selection, roles: Roles, statics: Sequence[Channel]) -> ModelCard:
        """The card of one dataset's untrained model. `roles` holds its usable channels."""
        dataset, sources = selection.dataset, self.request.sources_for(selection.dataset)
        channels, times = (*roles.outputs, *roles.forcings), selection.times("train")
        phases, counts = np.unique(
            selection.times("train", "val") % selection.step, return_counts=True
        )
        skewed = [channel.name for channel in channels if is_skewed(channel)]
        card = ModelCard(
            self.architecture,
            dataset.grid,
            roles.outputs,
            tuple(statics),
            selection.step,
            offset=int(phases[counts.argmax()]),
            forcings=roles.forcings,
            diagnostics=roles.diagnostics,
            read_options=dataset.catalogue.read_options.to_store(),
            periods={name: period.text for name, period in selection.periods.items()},
            calendar=dataset.calendar.name,
            simulated=dataset.catalogue.simulated,
            objective=self.recipe.objective,
            trend=trend_of(times),
            limits={c.name: bounds for c in channels if (bounds := limits_of(c))},
            skewed=tuple(skewed)
            if self.architecture.compress_skewed or _pairing_of(selection)
            else (),
        )
        if sources:
            card = _following(card, [source.card for source in sources])
        if pairing := _pairing_of(selection):
            # Without a trend, no date tells the model how warm the climate is.
            card = replace(card, pairing=pairing, diagnostics=card.channels, trend=())
        card = replace(card, coarsening=choose_coarsening(card))
        if self.request.frozen:
            card = _around_frozen(card, self.request.frozen.card)
        notes = [*self.notes, *climate_notes(card, len(times), self.seconds)]
        if row_note := surplus_row_note(card):
            notes.append(row_note)
        return replace(card, training={"notes": notes})


def _pairing_of(selection: Selection) -> Pairing | None:
    return selection.pairing if isinstance(selection, PairedSelection) else None


def _following(card: ModelCard, sources: Sequence[ModelCard]) -> ModelCard:
    """What the model in `init=` has seen, in any of its datasets, this one has seen too."""
    ancestry = tuple(dict.fromkeys(period for source in sources for period in source.seen))
    trend = card.trend if sources[0].pairing else sources[0].trend
    return replace(card.having_seen("init", sources), trend=trend, ancestry=ancestry)


def _around_frozen(card: ModelCard, frozen: ModelCard) -> ModelCard:
    """All that the frozen model's own channels depend on stays as it is."""
    new = tuple(channel for channel in card.channels if channel not in frozen.channels)
    names = [channel.name for channel in new]
    return replace(
        card,
        statics=frozen.statics,
        caveat=frozen.caveat or card.caveat,
        decoded=(*frozen.decoded, *new),
        ranking=frozen.ranking,
        blend=frozen.blend,
        early_limiter=frozen.early_limiter,
        limits={**frozen.limits, **{k: v for k, v in card.limits.items() if k in names}},
        coarsening={
            **frozen.coarsening,
            **{k: v for k, v in card.coarsening.items() if k in names},
        },
    )
