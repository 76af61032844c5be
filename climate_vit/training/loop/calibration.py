"""What is fitted on the validation period once the weights are final."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import channel_groups
from climate_vit.model.devices import without_autocast
from climate_vit.model.network import noise
from climate_vit.model.step import leads
from climate_vit.model.step.blend import Blend, Ingredients
from climate_vit.model.step.forcings import held
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.options.training_keys import CALIBRATION_ROUNDS, VALIDATION_MEMBERS, Recipe
from climate_vit.tasks import task_of
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members
from climate_vit.training.loop.validation import Validation
from climate_vit.training.losses.errors import Area, LossCase, SquaredError

_RANKING_EVERY = 2  # of the validation starts, the ranking of sequences takes one in this many
_SHARES = 100  # the blend is fitted in hundredths
_DOUBT = 2.0  # as if that many more starts had found the unblended forecast best
_MOST_LOG_STRENGTH = math.log(4)
# Channels share their random fields, and factors far apart would upset the balance between them.
_MOST_CHANNEL_DEPARTURE = math.log(1.25)


def _ranks(card: ModelCard) -> bool:
    return len(card.architecture.intervals) > 1 and task_of(card).rolls_out


def calibration_cost(card: ModelCard, recipe: Recipe) -> float:
    """The time that calibration takes, as a multiple of that of one validation."""
    if card.pairing and recipe.ensemble:
        return 2 * CALIBRATION_ROUNDS / VALIDATION_MEMBERS
    cost = recipe.blend_steps * recipe.blend_starts / (recipe.val_steps * recipe.val_starts)
    if recipe.ensemble:
        cost *= 2 * CALIBRATION_ROUNDS / VALIDATION_MEMBERS
    if _ranks(card):
        passes = sum(1 / stride for stride in card.architecture.intervals)
        cost += leads.MIXED_SEQUENCES / passes / _RANKING_EVERY
    return cost


@torch.no_grad()
def calibrated(stepper: Stepper, validation: Validation) -> ModelCard:
    """The model's card, with its ranking, blend or noise fitted. A frozen model keeps its own."""
    card, recipe = stepper.card, validation.recipe
    if _ranks(card) and not card.ranking:
        card = replace(card, ranking=_ranking(stepper, validation))
    if recipe.ensemble and (recipe.blend_steps or card.pairing):
        card = replace(card, noise_strength=_noise_strength(stepper, validation))
    elif recipe.blend_steps:
        shares = _blend(stepper, validation).transpose(0, 1).tolist()
        by_channel = dict(zip(card.channels, shares, strict=True))
        fitted = {channel.name: by_channel[channel] for channel in validation.objective.trained}
        card = replace(card, blend={**card.blend, **fitted})
    return card


def _inputs(stepper: Stepper, validation: Validation, batch: Batch) -> RolloutInputs:
    """As in a real forecast, forcings are held."""
    samples = validation.samples
    forcings = held(stepper, samples.forcings, batch.starts, samples.calendar)
    return RolloutInputs(forcings=forcings, early_limiter=stepper.card.early_limiter)


def _ranking(stepper: Stepper, validation: Validation) -> list[list[int]]:
    """For each lead, the mixed sequences of intervals with the least error."""
    steps, calendar = validation.recipe.val_steps, validation.samples.calendar
    totals = torch.zeros(steps, leads.MIXED_SEQUENCES, dtype=torch.float64)
    for batch in validation.batches(stepper, steps, validation.recipe.val_starts, _RANKING_EVERY):
        history, inputs = stepper.prognostic(batch.history), _inputs(stepper, validation, batch)
        by_lead = leads.mixed_ends(stepper, history, batch.starts, steps, calendar, inputs)
        for lead, ends in enumerate(by_lead):
            truth, area = validation.samples.truth(batch, lead + 1), validation.objective.area
            errors = [
                SquaredError()(LossCase(end, truth, stepper.std, area)).sum(1) for end in ends
            ]
            totals[lead] += validation.total(batch, torch.stack(errors, 1))
    return totals.argsort(dim=1, stable=True)[:, : leads.BEST_SEQUENCES].tolist()


def _blend(stepper: Stepper, validation: Validation) -> Tensor:
    """(lead, channel, 2): the shares that give the least squared error."""
    steps, calendar = validation.recipe.blend_steps, validation.samples.calendar
    products, count = torch.zeros(steps, len(stepper.std), 3, 3, dtype=torch.float64), 0
    for batch in validation.batches(stepper, steps, validation.recipe.blend_starts):
        history, inputs = stepper.prognostic(batch.history), _inputs(stepper, validation, batch)
        states = stepper.rollout(history, batch.starts, steps, calendar, None, inputs)
        blend = Blend(stepper, batch.starts, calendar)
        for lead in range(steps):
            parts = blend.ingredients(next(states))
            truth = validation.samples.truth(batch, lead + 1)
            found = _products(parts, truth, stepper.std, validation.objective.area)
            products[lead] += validation.total(batch, found)
        count += batch.share.total
    return best_shares(products, _DOUBT / count)


def _products(parts: Ingredients, truth: Tensor, std: Tensor, area: Area) -> Tensor:
    """(sample, channel, 3, 3): area means of products of the two anomalies and the truth's."""
    found, weights = [], area.weights.sqrt() / std[:, None, None]
    for some in channel_groups(len(std), truth[:, 0].numel()):
        observed = truth[:, some] - parts.climatology[:, some]
        maps = torch.stack([parts.anomaly[:, some], parts.second[:, some], observed], 2)
        maps = torch.where(area.valid[some, None], maps, 0.0).mul_(weights[some, None])
        with without_autocast(truth):
            found.append(maps.flatten(3) @ maps.flatten(3).mT)
    return torch.cat(found, 1)


def _noise_strength(stepper: Stepper, validation: Validation) -> dict[str, list[float]]:
    """The factors on the noise, on the first day and after it, that bring spread/skill near 1.

    A network's spread fits its errors in training, which are of known weather and short rollouts.
    Spread grows at most in proportion to the noise, so dividing by spread/skill does not overshoot.
    """
    card = stepper.card
    # More noise would turn into more rain, since none is negative.
    fitted = torch.tensor([channel.name not in card.skewed for channel in card.channels])
    by_channel = card.architecture.noise_on == "cells" and not card.architecture.network
    names, logs = [channel.name for channel in card.channels], torch.zeros(len(fitted), 2)
    for _ in range(CALIBRATION_ROUNDS if fitted.any() else 0):
        ratios = _spread_skill(stepper, validation).log().nan_to_num(0, 0, 0)
        wanted = logs - ratios.float()
        common = wanted[fitted].mean(0)
        logs = common.expand_as(wanted)
        if by_channel:
            own = (wanted - common).clamp(-_MOST_CHANNEL_DEPARTURE, _MOST_CHANNEL_DEPARTURE)
            logs = torch.where(fitted[:, None], common + own, 0.0)
        logs = logs.clamp(-_MOST_LOG_STRENGTH, _MOST_LOG_STRENGTH)
        strengths = [[round(factor, 2) for factor in pair] for pair in logs.exp().tolist()]
        stepper.card = replace(card, noise_strength=dict(zip(names, strengths, strict=True)))
    found, stepper.card = stepper.card.noise_strength, card
    return {name: list(pair) for name, pair in found.items()}


def _spread_skill(stepper: Stepper, validation: Validation) -> Tensor:
    """(channel, 2): spread/skill over the leads of the first day and over the later ones.

    Two members give it for an ensemble of any size. Without later leads, the first day's holds.
    """
    steps, calendar = validation.recipe.blend_steps, validation.samples.calendar
    area, card = validation.objective.area, stepper.card
    if card.pairing:
        return _paired_spread_skill(stepper, validation)[:, None].expand(-1, 2)
    periods = noise.is_after_first_day(card, card.step * torch.arange(1, steps + 1))
    sums = torch.zeros(2, len(card.channels), 2, dtype=torch.float64)
    for batch in validation.batches(stepper, steps, validation.recipe.blend_starts):
        history, inputs = stepper.prognostic(batch.history), _inputs(stepper, validation, batch)
        first, second = (
            leads.forecasts(stepper, history, batch.starts, steps, calendar, "equal", own)
            for own in (replace(inputs, noise=noise.key(n, batch.starts)) for n in range(2))
        )
        for lead, period in enumerate(periods.tolist(), 1):
            one, other, truth = next(first), next(second), validation.samples.truth(batch, lead)
            sums[period] += validation.total(batch, _variance_and_error(one, other, truth, area))
    variance, error = sums[[0, int(periods[-1])]].permute(2, 1, 0)
    return (variance / error).sqrt()


def _paired_spread_skill(stepper: Stepper, validation: Validation) -> Tensor:
    """(channel,): spread/skill of a model without leads."""
    sums, area = torch.zeros(()), validation.objective.area
    for number, batch in enumerate(validation.batches(stepper, 1, validation.recipe.val_starts)):
        members = Members(2, (number,))
        for pair in validation.task.validation_pairs(stepper, batch, members):
            one, other = members.split(pair.prediction)
            sums = sums + validation.total(batch, _variance_and_error(one, other, pair.truth, area))
    return (sums[:, 0] / sums[:, 1]).sqrt()


def _variance_and_error(one: Tensor, other: Tensor, truth: Tensor, area: Area) -> Tensor:
    """(sample, channel, 2), from two members: as a large ensemble and its mean would have them."""
    variance = area.mean_square(area.unmasked(one - other)) / 2
    error = area.mean_square(area.unmasked((one + other) / 2 - truth)) - variance / 2
    return torch.stack([variance, error], -1)


def best_shares(products: Tensor, doubt: float) -> Tensor:
    """Shares of two forecasts, neither negative and together at most 1, with the least error.

    `products` is (..., 3, 3): sums of products of the two forecasts' anomalies and the truth's.
    """
    shares = torch.cartesian_prod(*[torch.arange(_SHARES + 1, dtype=torch.float64)] * 2)
    shares = shares[shares.sum(1) <= _SHARES] / _SHARES
    error = torch.nn.functional.pad(shares, (0, 1), value=-1.0)
    departure = torch.nn.functional.pad(shares - torch.tensor([1.0, 0.0]), (0, 1))
    forms = error[:, :, None] * error[:, None] + doubt * departure[:, :, None] * departure[:, None]
    return shares[torch.einsum("...ij,sij->...s", products, forms).argmin(-1)]
