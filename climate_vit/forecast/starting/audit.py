"""Comparing what a rollout reads with what its model knows, to refuse data stored wrongly."""

from collections.abc import Collection

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.audit.audited_dataset import audited, refusal
from climate_vit.data.audit.placement import WAY_OUT, PlacementAudit
from climate_vit.data.audit.references import Climate, Landmarks, Reference, can_be_placed
from climate_vit.data.audit.units import filled, other_unit
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.model.step.stepper import Stepper

_LANDMARKS = ("z_surface", "lsm")


class StartAudit:
    """The audit of every state in a start's history. `substitutes` are not read from the data."""

    def __init__(
        self, stepper: Stepper, dataset: GriddedDataset, substitutes: Collection[Channel]
    ) -> None:
        self.stepper, self.dataset = stepper, dataset
        self._references = references_of(stepper, dataset)
        self._substitutes = substitutes
        self._passed = np.empty(0, np.int64)

    def check(self, states: np.ndarray, times: np.ndarray) -> None:
        """`states` is (start, history, channel, row, column), and `times` (start, history)."""
        if not self.dataset.catalogue.read_options.is_audited or np.isin(times, self._passed).all():
            return
        times, first = np.unique(times, return_index=True)
        starts, ages = np.divmod(first, states.shape[1])
        found, card = [], self.stepper.card
        for column, channel in enumerate(self.dataset.channels):
            maps = states[starts, ages, column]
            if channel not in self._substitutes:
                self._require_plausible(channel, maps, times)
            if reference := self._references[column]:
                audit = PlacementAudit(channel, card.grid, reference, card.step)
                audit.add(times, maps)
                found += audit.misplacements()
        if found:
            raise InputError(refusal(self.dataset, found))
        self._passed = times

    def _require_plausible(self, channel: Channel, maps: np.ndarray, times: np.ndarray) -> None:
        card, usual = self.stepper.card, _mean_map(self.stepper, channel)
        std = float(self.stepper.std[card.channels.index(channel)])
        varied = card.architecture.normalisation == "channel" or has_pattern(usual)
        if fault := implausible_map(channel, card.grid, maps, usual, std, varied):
            time, problem = int(times[fault[0]]), fault[1]
            label, when = self.dataset.where(channel, time), self.dataset.calendar.format(time)
            raise InputError(f"{label}: at {when}, {problem}")


def implausible_map(
    channel: Channel, grid: Grid, maps: np.ndarray, usual: np.ndarray, std: float, varied: bool
) -> tuple[int, str] | None:
    """The first of the (map, row, column) that is filled in or in another unit, and what to do.

    usual, std, varied: the mean map in training, the deviation, and whether cells differed
    """
    if varied and (rows := np.flatnonzero(filled(channel, maps, usual, std)).tolist()):
        value = f"{np.nanmax(maps[rows[0]]):.6g} {channel.units}"
        return rows[0], (
            f"{channel} is {value} everywhere, but it varied in training. The field was probably "
            f"absent: repair the file, or choose another start. {WAY_OUT}"
        )
    if wrong := other_unit(channel, grid, maps, usual, std):
        row, conversion = wrong
        return row, (
            f"{channel} fits the model's climate far better after {conversion}, so it seems to be "
            f"in another unit than {channel.units or 'in training'}. Name its unit with "
            f"data.units.NAME=UNITS. {WAY_OUT}"
        )
    return None


def audited_by(stepper: Stepper, dataset: GriddedDataset) -> GriddedDataset:
    """The same dataset on the model's grid, which refuses to read a misplaced map."""
    return audited(dataset, references_of(stepper, dataset))


def references_of(stepper: Stepper, dataset: GriddedDataset) -> list[Reference | None]:
    """What each channel is compared with: its mean map or, lacking one, terrain and coasts."""
    card, statics = stepper.card, stepper.statistics.statics
    places = [n for n, static in enumerate(card.statics) if static.name in _LANDMARKS]
    landmarks = Landmarks(card.grid, [statics[n].cpu().numpy() for n in places])
    return [reference_of(c, landmarks, _mean_map(stepper, c)) for c in dataset.channels]


def reference_of(channel: Channel, landmarks: Landmarks, usual: np.ndarray) -> Reference | None:
    if not can_be_placed(channel):
        return None
    mean = landmarks.thinning(usual)
    if not has_pattern(mean):
        return landmarks
    return Climate("the model's climate", channel, landmarks, mean)


def _mean_map(stepper: Stepper, channel: Channel) -> np.ndarray:
    """The mean over the training period; NaN where the channel is masked."""
    climatology, column = stepper.climatology, stepper.card.all_channels.index(channel)
    return torch.where(climatology.valid[column], climatology.mean[column], torch.nan).cpu().numpy()


def has_pattern(values: np.ndarray) -> bool:
    return bool(np.fmax.reduce(values, None) > np.fmin.reduce(values, None))
