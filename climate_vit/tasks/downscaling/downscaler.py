"""The arithmetic of downscaling: a regression, the network's correction, and conservation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.model.card import ModelCard
from climate_vit.model.step.bounds import Bounds
from climate_vit.model.step.climatology import term_count, terms
from climate_vit.tasks.downscaling import regression
from climate_vit.tasks.downscaling.coarse_maps import CoarseMaps, coarse_map_tensors, own_input
from climate_vit.tasks.downscaling.conservation import block_shares, conserved
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.times import DAY

_FITTED_VALUES = 2**27  # of the targets, unless the fewest samples hold more
_FEWEST_FITTED_SAMPLES = 600
_VALIDATED_SHARE = 1 / 4  # of those, for choosing the ridge
_SAMPLES_AT_ONCE = 8  # with fewer, adding to the sums would cost more than the products
_CLOCK_RIDGE = 1e-5  # terms coincide in daily data, or in one season


class Downscaler(Estimator):
    """Each output is its mean map, plus the interpolated anomaly of its coarse form, plus more.

    For `bias_corrected`, that is the usual error at the hour and season. For `regression`, it is
    a ridge regression on the coarse anomalies, the hour and the season.
    """

    @classmethod
    def fit(
        cls, card: ModelCard, train: Sequence[PairedSamples], val: Sequence[PairedSamples]
    ) -> dict[str, Tensor]:
        assert card.pairing
        samples = train[0]
        fitted = coarse_map_tensors(card, samples.input_mean, samples.input_std)
        most = max(_FITTED_VALUES // samples.mean.numel(), _FEWEST_FITTED_SAMPLES)
        count = min(most, len(samples.times))
        if count < len(samples.times):
            log.info(
                f"To keep set-up short, the regression is fitted on {count:,} of the "
                f"{len(samples.times):,} training times."
            )
        fitted["usual_error"] = torch.empty(term_count(card), *samples.mean.shape)
        for number, (inputs, outputs) in enumerate(_groups(card)):
            window = regression.window_size(len(inputs), len(card.channels), card.grid, count)
            tiles = regression.tiling_of(card.pairing.grid, card.grid, window)
            residuals = partial(_residuals, card, fitted, inputs, outputs)
            training = partial(residuals, samples, most)
            validation = partial(residuals, val[0], round(_VALIDATED_SHARE * most))
            fitted["usual_error"][:, outputs] = _usual_error(training())
            fitted[f"weights{number}"] = regression.fit_weights(training, validation, tiles)
            fitted |= {f"{name}{number}": each for name, each in tiles._asdict().items()}
        if card.pairing.coarsen:
            areas = torch.tensor(card.grid.areas).float() * samples.mean.isfinite()
            fitted["shares"] = block_shares(areas, card.pairing.coarsen)
        return fitted

    @classmethod
    def fitted_bytes(cls, card: ModelCard) -> int:
        assert card.pairing
        maps = 2 * term_count(card) * len(card.channels)
        for inputs, outputs in _groups(card):
            window = regression.window_size(len(inputs), len(card.channels), card.grid)
            maps += min(window, card.pairing.grid.size) * len(inputs) * len(outputs)
        return 4 * maps * card.grid.size

    def valid_times(self, inputs: InputMaps) -> Tensor:
        return _clock_times(self.card, inputs)[:, None]

    def first_guess(self, inputs: InputMaps) -> Tensor:
        coarse, clock = self._coarse(inputs), _clock(self.card, inputs)
        guess, maps = coarse.interpolated_anomaly, coarse.standardised
        for number, (some, outputs) in enumerate(_groups(self.card)):
            tiles = regression.Tiling(
                *(self.fitted[f"{name}{number}"] for name in regression.Tiling._fields)
            )
            weights = self.fitted[f"weights{number}"]
            guess[:, outputs] += regression.regressed(
                maps[:, some], clock, tiles, weights, self.card.grid
            )
        return (self.stepper.climatology.mean + guess)[:, None]

    def features(self, inputs: InputMaps, guess: Tensor) -> Tensor:
        coarse = self._coarse(inputs)
        anomaly = guess[:, 0] - self.stepper.climatology.mean - coarse.output_warmth
        detail = anomaly - coarse.refined(coarse.of_outputs(coarse.anomalies, 0.0))
        maps = coarse.standardised
        skewed = maps.new_tensor([is_skewed(c) for c in self.pairing.channels]).bool()
        maps = torch.where(skewed[:, None, None], torch.asinh(4 * maps), maps)
        on_coarse = torch.cat([maps, *_differences(maps, self.pairing.grid.periodic)], 1)
        parts = [self.masked(detail), self.masked(anomaly), coarse.refined(on_coarse)]
        return torch.cat(parts, 1)[:, None]

    def corrected(
        self, inputs: InputMaps, guess: Tensor, correction: Tensor, training: bool
    ) -> Tensor:
        """Where the inputs are block means, each output that is among them keeps those means."""
        kept = self.baseline_channels("interpolation") if self.pairing.coarsen else ()
        if not kept:
            return super().corrected(inputs, guess, correction, training)
        maps, coarse = (guess + correction)[:, 0], self._coarse(inputs)
        some = [self.card.channels.index(channel) for channel in kept]
        means, bounds = coarse.of_outputs(coarse.values, torch.nan), Bounds(self.card, kept)
        maps[:, some] = conserved(
            maps[:, some], means[:, some], self.fitted["shares"][some], bounds.to(maps.device)
        )
        bounded: Tensor = self.stepper.bounds(maps[:, None], training)
        return bounded

    def baseline(self, name: str, inputs: InputMaps) -> Tensor:
        coarse = self._coarse(inputs)
        if name == "regression":
            maps = self.first_guess(inputs)[:, 0]
        elif name == "bias_corrected":
            usual = torch.tensordot(_clock(self.card, inputs), self.fitted["usual_error"], 1)
            maps = self.stepper.climatology.mean + (coarse.interpolated_anomaly + usual)
            maps = maps + coarse.of_outputs(torch.zeros_like(coarse.warmth), torch.nan)
        else:
            maps = coarse.refined(coarse.of_outputs(coarse.values, torch.nan))
        return self.masked(self.stepper.bounds(maps))[:, None]

    def baseline_channels(self, name: str) -> tuple[Channel, ...]:
        if name == "regression":
            return self.card.channels
        return tuple(c for c in self.card.channels if c in self.pairing.channels)

    def _coarse(self, inputs: InputMaps) -> CoarseMaps:
        return CoarseMaps(self.card, self.fitted, inputs.maps[:, 0])


def _groups(card: ModelCard) -> list[tuple[list[int], list[int]]]:
    """The places of the inputs and of the outputs of each regression.

    There is one, unless it would be too large. Then an output reads only its own coarse form.
    """
    assert card.pairing
    channels = card.pairing.channels
    inputs, outputs = [*range(len(channels))], [*range(len(card.channels))]
    if regression.affords_all_channels(len(inputs), len(outputs), card.grid):
        return [(inputs, outputs)]
    own = [own_input(channel, channels) for channel in card.channels]
    groups = [([place], [n]) for n, place in enumerate(own) if place is not None]
    others = [n for n, place in enumerate(own) if place is None]
    return [*groups, (inputs, others)] if others else groups


def _clock_times(card: ModelCard, inputs: InputMaps) -> Tensor:
    """Producers label a daily mean with 00 or 12 UTC, so daily data takes the hour of training."""
    if card.step < DAY:
        return inputs.anchors
    return inputs.anchors - inputs.anchors % DAY + card.offset % DAY


def _clock(card: ModelCard, inputs: InputMaps) -> Tensor:
    return terms(card, _clock_times(card, inputs), inputs.calendar)


def _differences(maps: Tensor, periodic: bool) -> list[Tensor]:
    """The slopes along both axes, and each cell's contrast with its four neighbours."""
    wrapped = torch.nn.functional.pad(maps, (1, 1, 0, 0), "circular" if periodic else "replicate")
    padded = torch.nn.functional.pad(wrapped, (0, 0, 1, 1), "replicate")
    before, after = padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]
    left, right = padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]
    return [after - before, right - left, 4 * maps - (before + after + left + right)]


def _residuals(
    card: ModelCard,
    fitted: Mapping[str, Tensor],
    inputs: list[int],
    outputs: list[int],
    samples: PairedSamples,
    most: int,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The chunks of a regression, whose targets are what interpolating the anomalies leaves."""
    card = replace(card, channels=tuple(card.channels[place] for place in outputs))
    samples = replace(samples, channels=card.channels, mean=samples.mean[outputs])
    for given, targets in samples.chunks(most, _SAMPLES_AT_ONCE):
        coarse = CoarseMaps(card, fitted, given.maps[:, 0])
        left = targets[:, 0] - samples.mean - coarse.interpolated_anomaly
        yield coarse.standardised[:, inputs], _clock(card, given), left.nan_to_num()


def _usual_error(chunks: Iterator[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
    """(term, output, row, column): the least-squares fit of the residuals to the clock alone."""
    gram, cross = torch.zeros(()), torch.zeros(())
    for _, clock, left in chunks:
        gram = gram + clock.double().T @ clock.double()
        cross = cross + torch.tensordot(clock.T, left, 1).double()
    ridge = _CLOCK_RIDGE * gram[0, 0] * torch.eye(len(gram))
    return torch.linalg.solve(gram + ridge, cross.flatten(1)).view_as(cross).float()
