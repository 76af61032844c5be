"""The linear response of each cell to the forcings: pattern scaling, and a regression round it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from climate_vit.console import log
from climate_vit.model.card import ModelCard
from climate_vit.selection.history import ForcingHistory
from climate_vit.selection.scenario import MEMORIES
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.times import YEAR

LEVEL = 2  # among `terms_of`, the place of the level of warming

# The shares of the memories in a two-layer model's response: the deep ocean delays 40 % of it.
_TWO_LAYERS = (0.0, 0.6, 0.0, 0.4)
# The prior's standard deviation of a forcing's efficacy. The share of a memory has half of it, as
# has the effect of a forcing in other units, relative to that of the index.
_PRIOR, _HALF = 0.3, 0.5
_DEPENDENT_YEARS = 4  # so many years of natural variability hold as much as one independent one
_NOISE_ROUNDS = 4
_TOTAL_NAMES = ("total", "tot", "total_erf", "erf_total", "total_forcing")
_SUM = "the sum of the forcings"
_WORST_SUM = 1.5  # the squared error of the forcings' sum as the index, over the best single one's


class _Products(NamedTuple):
    """Sums over the samples of each time of the year, in float64. The first term is a constant.

    gram: (season, term, term)
    cross: (season, term, channel, cell), of the terms with the targets' anomalies
    squares: (channel,), the area mean of the squared anomalies
    areas: (channel, cell), which sum to 1
    """

    gram: Tensor
    cross: Tensor
    squares: Tensor
    areas: Tensor

    def solved(self, terms: list[int], channel: int, ridge: Tensor | float = 0.0) -> Tensor:
        """(season, term, cell): the weights of some terms."""
        gram = self.gram[:, terms][:, :, terms]
        penalty = ridge * torch.eye(len(terms), dtype=gram.dtype)
        return torch.linalg.pinv(gram + penalty, hermitian=True) @ self.cross[:, terms, channel]

    def error(self, terms: list[int], channel: int, weights: Tensor) -> Tensor:
        """The mean squared error of those weights."""
        fitted = self.gram[:, terms][:, :, terms] @ weights
        gain = (weights * (2 * self.cross[:, terms, channel] - fitted)).sum((0, 1))
        error = self.squares[channel] - gain @ self.areas[channel]
        return error.clamp(min=0) / self.gram[:, 0, 0].sum()


def forcings_of(card: ModelCard, inputs: InputMaps) -> Tensor:
    """(sample, memory, forcing): the effects that a `Scenario` gives."""
    assert card.pairing
    shape = len(MEMORIES), len(card.pairing.channels)
    return inputs.maps[:, 0, : shape[0] * shape[1], 0, 0].unflatten(1, shape)


def seasons_of(card: ModelCard, anchors: Tensor) -> Tensor:
    """The place of each time among those of a year."""
    return anchors % YEAR // card.step


def terms_of(forcings: Tensor, fitted: Mapping[str, Tensor]) -> Tensor:
    """(sample, term): 1, the index, the level of warming, and those that have a prior.

    The level is the response of a two-layer ocean to the index.
    """
    values = forcings - fitted["forcing_mean"]
    index, two_layers = values @ fitted["index"], values.new_tensor(_TWO_LAYERS)
    level = (index @ two_layers)[:, None]
    others = (two_layers @ values) * fitted["forcing_scale"]
    ones = torch.ones_like(level)
    return torch.cat([ones, index[:, :1], level, _HALF * (index - level), others], 1)


def fit_response(
    card: ModelCard, train: Sequence[PairedSamples], forcings: Tensor, mean: Tensor
) -> dict[str, Tensor]:
    """`forcings` are those of all samples, and `mean` is the targets' (channel, row, column).

    `scaling` and `regression` are (season, term, channel, cell) weights of `terms_of`; the former
    has only the first two terms. The latter is the posterior mean, under a prior that every other
    term's pattern is small beside that of the level.
    """
    name, fitted = _choose_index(card, train, forcings, mean)
    log.info(f"Pattern scaling follows {name}.")
    products = _products(card, train, mean, lambda values: terms_of(values, fitted))
    scaling, regression = products.cross[:, :2].clone(), torch.zeros_like(products.cross)
    terms = [0, *range(LEVEL, products.gram.shape[1])]
    has_prior = torch.arange(len(terms)) >= 2
    for channel, areas in enumerate(products.areas):
        scaling[:, :, channel] = products.solved([0, 1], channel)
        weights = products.solved([0, LEVEL], channel)
        prior = _PRIOR**2 * (weights[:, 1].square().mean(0) @ areas)
        noise = products.error([0, LEVEL], channel, weights)
        for _ in range(_NOISE_ROUNDS):
            ridge = (_DEPENDENT_YEARS * noise / prior).nan_to_num() * has_prior
            weights = products.solved(terms, channel, ridge)
            noise = products.error(terms, channel, weights)
        regression[:, terms, channel] = weights
    return fitted | {"scaling": scaling.float(), "regression": regression.float()}


def _choose_index(
    card: ModelCard, train: Sequence[PairedSamples], forcings: Tensor, mean: Tensor
) -> tuple[str, dict[str, Tensor]]:
    """The one number that the pattern is scaled by: its name, and what `terms_of` needs.

    It is the total radiative forcing where there is one. In a single scenario, one of its parts
    may fit better by chance, and would then mislead in any other scenario.
    """
    assert card.pairing
    names, values = list(map(str, card.pairing.channels)), forcings[:, 0]
    is_radiative, single = (
        ForcingHistory.stored_in(card.pairing).is_radiative,
        torch.eye(len(names)),
    )

    def with_index(weights: Tensor, is_total: bool) -> dict[str, Tensor]:
        """Terms of a size near 1 keep the normal equations well conditioned in any units."""
        size, sizes = (values @ weights).std(), values.std(0)
        size = size.where(size > 0, 1.0)
        scale = torch.where(sizes > 0, 1 / size if is_total else _HALF / sizes, 0.0)
        return {"index": weights / size, "forcing_scale": scale, "forcing_mean": values.mean(0)}

    for name, weights in zip(names, single, strict=True):
        if name.lower() in _TOTAL_NAMES:
            return name, with_index(weights, is_radiative)
    choices = {name: with_index(single[n], False) for n, name in enumerate(names)}
    if is_radiative and len(names) > 1:
        choices[_SUM] = with_index(single.sum(0), True)

    def responses(values: Tensor) -> Tensor:
        found = [terms_of(values, fitted)[:, LEVEL] for fitted in choices.values()]
        return torch.stack([torch.ones_like(found[0]), *found], 1)

    products, errors = _products(card, train, mean, responses), {}
    for term, name in enumerate(choices, 1):
        by_channel = [
            products.error([0, term], channel, products.solved([0, term], channel))
            for channel in range(len(card.channels))
        ]
        error = float(torch.stack(by_channel).log().mean().exp())
        errors[name] = error / _WORST_SUM if name == _SUM else error
    best = min(errors, key=errors.__getitem__)
    return best, choices[best]


def _products(
    card: ModelCard,
    train: Sequence[PairedSamples],
    mean: Tensor,
    terms_from: Callable[[Tensor], Tensor],
) -> _Products:
    areas = (torch.tensor(card.grid.areas) * mean.isfinite()).flatten(1)
    areas = areas / areas.sum(1, keepdim=True)
    gram = cross = squares = torch.zeros(())
    for inputs, targets in (chunk for run in train for chunk in run.chunks(len(run.times))):
        terms = terms_from(forcings_of(card, inputs)).double()
        anomalies = (targets[:, 0] - mean).nan_to_num().flatten(2).double()
        if not gram.ndim:
            shape = -(-YEAR // card.step), terms.shape[1]
            gram, cross = terms.new_zeros(*shape, shape[1]), terms.new_zeros(*shape, *areas.shape)
        seasons = seasons_of(card, inputs.anchors)
        for season in seasons.unique().tolist():
            own = seasons == season
            gram[season] += terms[own].T @ terms[own]
            cross[season] += torch.tensordot(terms[own].T, anomalies[own], 1)
        squares = squares + (anomalies.square() * areas).sum((0, 2))
    return _Products(gram, cross, squares, areas)
