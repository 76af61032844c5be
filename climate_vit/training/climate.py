"""The climate of the training period: the cycle of each cell, and the envelope of each scale."""

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.card import ModelCard
from climate_vit.model.step import climatology as cycle
from climate_vit.model.step.stepper import Stepper
from climate_vit.times import DAY, HOUR
from climate_vit.training.batches.samples import Samples

_MOST_STORED = 2**25  # values in the model file
_MOST_READ = 2**27
_FEWEST_TIMES = 2000
_DAILY_SAMPLING = 3 * HOUR  # enough for two harmonics of the day
_ENVELOPE_READ = 2**24
_FEWEST_ENVELOPE_TIMES = 300
_BLOCK_CELLS = 2**21
_YEAR = 365 * DAY
_SHORTEST_TREND = 10 * _YEAR
_PRIOR_TIMES = 2.0  # shrinks the terms that few times inform, and settles those that none do


def trend_of(times: np.ndarray) -> tuple[int, ...]:
    return (int(times[0]), int(times[-1])) if times[-1] - times[0] >= _SHORTEST_TREND else ()


def fit_cycle(card: ModelCard, samples: Samples, mean: Tensor) -> Tensor:
    """(term, channel, row, column). Empty if the model takes none, or it would be too large."""
    size = mean.numel()
    if card.architecture.normalisation != "cycle" or cycle.TERMS * size > _MOST_STORED:
        return torch.zeros(0)
    times = _whole_days(samples.times, card.step, max(_MOST_READ // size, _FEWEST_TIMES))
    terms = cycle.terms(
        torch.from_numpy(times), samples.calendar, card.architecture.season, card.trend
    ).double()
    years = torch.from_numpy((times - times[0]) // _YEAR).unique(return_inverse=True)[1]
    halves = torch.stack([terms * (years % 2 == half)[:, None] for half in (0, 1)]).mT
    moments, length = terms.new_zeros(2, cycle.TERMS, size), max(_BLOCK_CELLS // size, 1)
    for first in range(0, len(times), length):
        anomalies = samples.states(times[first : first + length]) - mean.double()
        moments += halves[..., first : first + length] @ anomalies.nan_to_num().flatten(1)
    grams = halves @ terms
    fits = [_recurring(grams, channel).float() for channel in moments.chunk(len(mean), 2)]
    return torch.cat(fits, 1).view(cycle.TERMS, *mean.shape)


def _recurring(grams: Tensor, moments: Tensor) -> Tensor:
    """(term, cell): least squares, less what is owed to the weather of a few years.

    `grams` and `moments` are the normal equations of two halves of the record. Chance adds about
    as much to their joint fit as separate fits explain beyond it. The slow terms are judged first,
    and then the fit to what they leave, since weather disturbs the daily terms far less.
    """
    grams, moments = (torch.cat([x, x.sum(0, keepdim=True)]) for x in (grams, moments))
    prior = _PRIOR_TIMES * torch.tensor([0.5, 0.5, 1])[:, None, None]
    result = torch.zeros_like(moments[0])
    for chosen in (cycle.SLOW, list(range(cycle.TERMS))):
        gram = grams[:, chosen][..., chosen] + prior * torch.eye(len(chosen))
        fits = torch.linalg.solve(gram, moments[:, chosen])
        first, second, joint = (fits * moments[:, chosen]).sum((1, 2))
        chance = ((first + second) / joint - 1).nan_to_num().clamp(0, 1)
        result[chosen] += fits[-1] * (1 - chance)
        moments -= grams[..., chosen] @ fits
    return result


def fit_envelope(stepper: Stepper, samples: Samples) -> Tensor:
    """(input, wave): the most variance that each scale has in a sample of the times."""
    size = stepper.mean.numel()
    times = _drawn(samples, max(_ENVELOPE_READ // size, _FEWEST_ENVELOPE_TIMES))
    blocks = np.array_split(times, min(len(times) * size // _BLOCK_CELLS + 1, len(times)))
    spectra = (
        stepper.spectra(samples.states(block), torch.from_numpy(block), samples.calendar)
        for block in blocks
    )
    return torch.stack([each.amax(0) for each in spectra]).amax(0)


def _whole_days(times: np.ndarray, step: int, most: int) -> np.ndarray:
    """About `most` times. If each hour came from other days, weather would pass for a cycle."""
    if len(times) <= most:
        return times
    times = times[:: max(_DAILY_SAMPLING // step, 1)]
    days = np.random.default_rng(0).permutation(np.unique(times // DAY))
    return times[np.isin(times // DAY, days[: len(days) * most // len(times)])]


def _drawn(samples: Samples, most: int) -> np.ndarray:
    count = min(most, len(samples.times))
    return np.sort(np.random.default_rng(0).choice(samples.times, count, replace=False))
