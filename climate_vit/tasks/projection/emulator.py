"""The arithmetic of a projection: the linear response to the forcings, and the network's part."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from climate_vit.data.assembly.climate_runs import ANOMALY_SUFFIX
from climate_vit.data.conventions.naming import describe
from climate_vit.model.card import ModelCard
from climate_vit.selection.history import ForcingHistory
from climate_vit.selection.scenario import MEMORIES
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.tasks.projection import response
from climate_vit.tasks.projection.seen_years import run_tensors
from climate_vit.times import YEAR

_PREINDUSTRIAL = "1850/1900"
_SLOW = list(MEMORIES).index("slow")
_MARGIN = 0.05  # of a training range; a forcing that passes it by less is not named


class Emulator(Estimator):
    """`pattern_scaling` regresses each cell on the year's index, such as the total forcing.

    `regression`, the first guess, adds the ocean's delay and the other forcings. Beyond the
    training range only that goes on changing: the network's inputs stop at the range's edge.
    """

    @classmethod
    def fit(
        cls, card: ModelCard, train: Sequence[PairedSamples], val: Sequence[PairedSamples]
    ) -> dict[str, Tensor]:
        mean = torch.stack([run.mean for run in train]).mean(0)
        fitted = response.fit_response(card, train, _all_forcings(card, train), mean)
        seen = _all_forcings(card, [*train, *val])
        fitted["forcing_range"] = torch.stack(seen[:, 0].aminmax(dim=0))
        fitted["level_range"] = torch.stack(
            response.terms_of(seen, fitted)[:, response.LEVEL].aminmax()
        )
        fitted["slow_range"] = torch.stack((seen[:, _SLOW] @ fitted["index"]).aminmax())
        fitted["largest_maps"] = torch.stack(
            [
                _maps(card, inputs).abs().nan_to_num().amax((0, 2, 3))
                for run in train
                for inputs, _ in run.chunks(len(run.times))
            ]
        ).amax(0)
        return (
            fitted | run_tensors(train, val) | {"preindustrial": _preindustrial(card, train, val)}
        )

    @classmethod
    def fitted_bytes(cls, card: ModelCard) -> int:
        assert card.pairing
        terms = len(card.pairing.channels) + len(MEMORIES) + 5
        return 4 * max(YEAR // card.step, 1) * terms * len(card.channels) * card.grid.size

    def first_guess(self, inputs: InputMaps) -> Tensor:
        return self._linear(inputs, self._terms(inputs), self.fitted["regression"])

    def baseline(self, name: str, inputs: InputMaps) -> Tensor:
        weights = self.fitted["scaling" if name == "pattern_scaling" else "regression"]
        maps = self._linear(inputs, self._terms(inputs)[:, : weights.shape[1]], weights)
        return self.masked(self.stepper.bounds(maps))

    def features(self, inputs: InputMaps, guess: Tensor) -> Tensor:
        """The level of warming, the pattern scaled by it, and the forcings' maps.

        The series are withheld. In one scenario they tell the year, whose weather the network would
        memorise, and in another they come in combinations that it has never seen.
        """
        level = self._terms(inputs)[:, response.LEVEL].clamp(*self.fitted["level_range"])
        level = level[:, None, None, None]
        pattern = self.fitted["scaling"][response.seasons_of(self.card, inputs.anchors), 1]
        scaled = level * pattern.unflatten(2, self.card.grid.shape)
        # Emissions come from a few cells, whose values would drown all others.
        maps = _maps(self.card, inputs) / self.fitted["largest_maps"][:, None, None]
        parts = scaled, level, torch.asinh(100 * maps.clamp(-1, 1))
        return torch.cat([part.expand(-1, -1, *self.card.grid.shape) for part in parts], 1)[:, None]

    def warnings(self, inputs: InputMaps) -> dict[str, str]:
        years, found = (inputs.anchors // YEAR + 1970).tolist(), {}
        forcings = response.forcings_of(self.card, inputs)
        are_concentrations = ForcingHistory.stored_in(self.pairing).are_concentrations
        for column, channel in enumerate(self.pairing.channels):
            ends = self.fitted["forcing_range"][:, column]
            for row in _beyond(forcings[:, 0, column], *ends):
                low, high = ends.exp() if are_concentrations[column] else ends
                found[channel.name] = (
                    f"The forcing {channel} is beyond its training range, {low:.4g} to {high:.4g}, "
                    f"first in {years[row]}: the linear response is extrapolated."
                )
        for row in _beyond(forcings[:, _SLOW] @ self.fitted["index"], *self.fitted["slow_range"]):
            found["the deep ocean"] = (
                f"By {years[row]}, the forcing has acted for longer or more strongly than in any "
                "training run: the slow response of the deep ocean is extrapolated."
            )
        return found

    def preindustrial(self) -> dict[str, np.ndarray]:
        maps = self.fitted["preindustrial"].cpu().numpy()
        return {c.name: each for c, each in zip(self.card.channels, maps, strict=False)}

    def _terms(self, inputs: InputMaps) -> Tensor:
        return response.terms_of(response.forcings_of(self.card, inputs), self.fitted)

    def _linear(self, inputs: InputMaps, terms: Tensor, weights: Tensor) -> Tensor:
        seasons = response.seasons_of(self.card, inputs.anchors)
        anomalies = terms.new_empty(len(terms), *weights.shape[2:])
        for season in seasons.unique().tolist():
            own = seasons == season
            anomalies[own] = torch.tensordot(terms[own], weights[season], 1)
        maps = self.stepper.climatology.mean + anomalies.unflatten(2, self.card.grid.shape)
        return maps[:, None]


def _all_forcings(card: ModelCard, runs: Sequence[PairedSamples]) -> Tensor:
    """(sample, memory, forcing)"""
    chunks = (chunk for run in runs for chunk in run.chunks(len(run.times)))
    return torch.cat([response.forcings_of(card, inputs).clone() for inputs, _ in chunks])


def _maps(card: ModelCard, inputs: InputMaps) -> Tensor:
    """(sample, forcing that has maps, row, column)"""
    assert card.pairing
    return inputs.maps[:, 0, len(MEMORIES) * len(card.pairing.channels) :]


def _beyond(values: Tensor, low: Tensor, high: Tensor) -> list[int]:
    """The place of the first value outside a range, if there is one."""
    margin = _MARGIN * (high - low) + 1e-6 * high.abs()
    return list(((values < low - margin) | (values > high + margin)).nonzero()[:1, 0].tolist())


def _preindustrial(
    card: ModelCard, train: Sequence[PairedSamples], val: Sequence[PairedSamples]
) -> Tensor:
    """(channel, row, column): what change is measured from; empty if the runs do not say.

    ClimateBench's files hold anomalies from it, also in variables that no value shows to be such.
    """
    is_anomaly = [channel.name.endswith(ANOMALY_SUFFIX) for channel in card.channels]
    if any(is_anomaly):
        is_anomaly = [describe(channel.variable) is None for channel in card.channels]
    if all(is_anomaly):
        return torch.zeros_like(train[0].mean)
    for run, held_out in zip(train, val, strict=True):
        seen = np.union1d(run.times, held_out.times)
        early = seen[run.calendar.period(_PREINDUSTRIAL, "period").holds(seen)]
        if len(early):
            total = torch.zeros_like(run.mean)
            for times in np.array_split(early, min(len(early), 10)):
                total += run.states(times).sum(0)
            return (total / len(early)).masked_fill(torch.tensor(is_anomaly)[:, None, None], 0.0)
    return torch.zeros(0)
