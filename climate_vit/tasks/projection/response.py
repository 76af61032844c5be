"""The linear response of each cell to the forcings: pattern scaling, and a regression round it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.conventions.units import conversion
from climate_vit.model.card import ModelCard
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.tasks.projection.scenario import MEMORIES
from climate_vit.times import YEAR

# The shares of the memories in a two-layer model's response: the deep ocean delays 40 % of it.
_TWO_LAYERS = (0.0, 0.6, 0.0, 0.4)
# The prior's standard deviation of a forcing's efficacy. The share of a memory has half of it, as
# has the effect of a forcing in other units, relative to that of the index.
_PRIOR, _HALF = 0.3, 0.5
_DEPENDENT_YEARS = 4  # so many years of natural variability hold as much as one independent one
_NOISE_ROUNDS = 4
_TOTAL_NAMES = ("total", "tot", "total_erf", "erf_total", "total_forcing")
_MOST_RADIATIVE, _MOST_PREINDUSTRIAL = 30.0, 1.0  # W m-2, for forcings that state no unit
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
    """(sample, memory, forcing): the area means that a `Scenario` gives."""
    assert card.pairing
    shape = len(MEMORIES), len(card.pairing.channels)
    return inputs.maps[:, 0, : shape[0] * shape[1], 0, 0].unflatten(1, shape)


def seasons_of(card: ModelCard, anchors: Tensor) -> Tensor:
    """The place of each time among those of a year."""
    return anchors % YEAR // card.step


def departures(forcings: Tensor, fitted: Mapping[str, Tensor]) -> Tensor:
    """(sample, memory, forcing): from their means in training, a concentration's in logarithms."""
    tiny = torch.finfo(forcings.dtype).tiny
    values = torch.where(fitted["in_logarithms"], forcings.clamp(min=tiny).log(), forcings)
    return values - fitted["forcing_mean"]


def terms_of(forcings: Tensor, fitted: Mapping[str, Tensor]) -> Tensor:
    """(sample, term): 1, the index, the two-layer response to it, and those with a prior."""
    values = departures(forcings, fitted)
    index, two_layers = values @ fitted["index"], values.new_tensor(_TWO_LAYERS)
    response = (index @ two_layers)[:, None]
    others = (two_layers @ values) * fitted["forcing_scale"]
    ones = torch.ones_like(response)
    return torch.cat([ones, index[:, :1], response, _HALF * (index - response), others], 1)


def fit_response(
    card: ModelCard, train: Sequence[PairedSamples], forcings: Tensor, mean: Tensor
) -> dict[str, Tensor]:
    """`forcings` are those of all samples, and `mean` is the targets' (channel, row, column).

    `scaling` and `regression` are (season, term, channel, cell) weights of `terms_of`; the former
    has only the first two terms. The latter is the posterior mean, under a prior that every other
    term's pattern is small beside that of the response.
    """
    fitted = _choose_index(card, train, forcings, mean)
    products = _products(card, train, mean, lambda values: terms_of(values, fitted))
    scaling, regression = products.cross[:, :2].clone(), torch.zeros_like(products.cross)
    terms = [0, *range(2, products.gram.shape[1])]
    has_prior = torch.arange(len(terms)) >= 2
    for channel, areas in enumerate(products.areas):
        scaling[:, :, channel] = products.solved([0, 1], channel)
        weights = products.solved([0, 2], channel)
        prior = _PRIOR**2 * (weights[:, 1].square().mean(0) @ areas)
        noise = products.error([0, 2], channel, weights)
        for _ in range(_NOISE_ROUNDS):
            ridge = (_DEPENDENT_YEARS * noise / prior).nan_to_num() * has_prior
            weights = products.solved(terms, channel, ridge)
            noise = products.error(terms, channel, weights)
        regression[:, terms, channel] = weights
    return fitted | {"scaling": scaling.float(), "regression": regression.float()}


def _choose_index(
    card: ModelCard, train: Sequence[PairedSamples], forcings: Tensor, mean: Tensor
) -> dict[str, Tensor]:
    """The one number that the pattern is scaled by, as the weight of each forcing in it.

    It is the total radiative forcing where there is one. In a single scenario, one of its parts
    may fit better by chance, and would then mislead in any other scenario.
    """
    assert card.pairing
    channels, count = card.pairing.channels, forcings.shape[2]
    names, single = [channel.name.lower() for channel in channels], torch.eye(count)
    is_radiative = _are_radiative(channels, forcings)
    # A concentration is well above 0 from the start, and its effect grows with its logarithm.
    is_concentration = (forcings.amin((0, 1)) > 0.1 * forcings.amax((0, 1))) & (not is_radiative)

    def with_index(weights: Tensor, in_logarithms: Tensor) -> dict[str, Tensor]:
        fitted = {"index": weights, "in_logarithms": in_logarithms, "forcing_mean": torch.zeros(())}
        values = departures(forcings, fitted)[:, 0]
        size, sizes = (values @ weights).std(), values.std(0)
        is_total = is_radiative and (weights.all() or names[weights.argmax()] in _TOTAL_NAMES)
        scale = torch.ones(count) if is_total else _HALF * size / sizes.where(sizes > 0, torch.inf)
        # Terms of a size near 1 keep the normal equations well conditioned in any units.
        unit = size.where(size > 0, 1.0)
        scaled = {"index": weights / unit, "forcing_scale": scale / unit}
        return fitted | scaled | {"forcing_mean": values.mean(0)}

    plain = torch.zeros(count, dtype=torch.bool)
    totals = [place for place, name in enumerate(names) if name in _TOTAL_NAMES]
    choices = {str(channels[n]): with_index(single[n], plain) for n in totals[:1] or range(count)}
    for place in [] if totals else is_concentration.nonzero()[:, 0].tolist():
        choices[f"the logarithm of {channels[place]}"] = with_index(
            single[place], single[place] > 0
        )
    allowances = [1.0] * len(choices)
    if is_radiative and count > 1 and not totals:
        choices["the sum of the forcings"] = with_index(torch.ones(count), plain)
        allowances.append(_WORST_SUM)

    def responses(values: Tensor) -> Tensor:
        found = [terms_of(values, fitted)[:, 2] for fitted in choices.values()]
        return torch.stack([torch.ones_like(found[0]), *found], 1)

    products, errors = _products(card, train, mean, responses), []
    for term in range(1, len(choices) + 1):
        by_channel = [
            products.error([0, term], channel, products.solved([0, term], channel))
            for channel in range(len(card.channels))
        ]
        errors.append(torch.stack(by_channel).log().mean().exp() / allowances[term - 1])
    words = list(choices)[int(torch.stack(errors).argmin())]
    log.info(f"Pattern scaling follows {words}.")
    return choices[words]


def _are_radiative(channels: Sequence[Channel], forcings: Tensor) -> bool:
    """Whether all are in W m-2: by their units or, where they state none, by their size."""
    sizes = forcings[:, 0].abs()
    fits = (sizes.amax(0) <= _MOST_RADIATIVE) & (sizes.amin(0) <= _MOST_PREINDUSTRIAL)
    return all(
        conversion(channel.units, "W m-2") is not None if channel.units else bool(by_size)
        for channel, by_size in zip(channels, fits, strict=True)
    )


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
