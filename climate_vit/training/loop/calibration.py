"""What is fitted on the validation period once the weights are final."""

import torch
from torch import Tensor

from climate_vit.model.card import ModelCard
from climate_vit.model.network import noise
from climate_vit.model.step import blend, leads
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.training.loop.validation import Validation
from climate_vit.training.recipe import Recipe

_RANKING_EVERY = 2  # of the validation starts, the ranking of sequences takes one in this many
_SHARES = 100  # the blend is fitted in hundredths
_DOUBT = 2.0  # as if that many more starts had found the unblended forecast best


def _ranks(card: ModelCard, recipe: Recipe) -> bool:
    return len(card.architecture.intervals) > 1 and recipe.objective == "forecast"


def calibration_cost(card: ModelCard, recipe: Recipe) -> float:
    """In validations."""
    passes = sum(1 / stride for stride in card.architecture.intervals)
    ranking = _ranks(card, recipe) * leads.MIXED_SEQUENCES / passes / _RANKING_EVERY
    return ranking + recipe.blend_steps / recipe.val_steps / (2 if recipe.ensemble else 1)


@torch.no_grad()
def calibrate(stepper: Stepper, validation: Validation, card: ModelCard) -> None:
    """The results go into `card`. What a frozen model brings with it stays as it is."""
    recipe, learnt = validation.recipe, validation.objective.learnt
    if _ranks(card, recipe) and not (learnt and card.ranking):
        card.ranking[:] = _ranking(stepper, validation)
    if recipe.blend_steps:
        shares = _blend(stepper, validation).transpose(0, 1).tolist()
        card.blend.update(list(zip((c.name for c in card.channels), shares, strict=True))[learnt:])


def _ranking(stepper: Stepper, validation: Validation) -> list[list[int]]:
    """For each lead, the mixed sequences of intervals with the least error."""
    steps, calendar = validation.recipe.val_steps, validation.samples.calendar
    totals = torch.zeros(steps, leads.MIXED_SEQUENCES, dtype=torch.float64)
    for batch in validation.batches(stepper, steps, _RANKING_EVERY):
        by_lead = leads.mixed_ends(stepper, batch.history, batch.starts, steps, calendar)
        for total, ends, truth in zip(totals, by_lead, batch.future.unbind(1), strict=True):
            errors = validation.objective.error(
                torch.stack(ends, 1) - truth[:, None], stepper.spread
            )
            total += validation.total(batch, errors.sum(2))
    return totals.argsort(dim=1, stable=True)[:, : leads.BEST_SEQUENCES].tolist()


def _blend(stepper: Stepper, validation: Validation) -> Tensor:
    """(lead, channel, 2): the shares that give the least squared error, or calibrated members."""
    steps, calendar = validation.recipe.blend_steps, validation.samples.calendar
    ensemble = validation.recipe.ensemble
    products, count = torch.zeros(steps, len(stepper.spread), 3, 3, dtype=torch.float64), 0
    weights = validation.objective.error.weights.sqrt() / stepper.spread[:, None, None]
    for batch in validation.batches(stepper, steps):
        rollout_inputs = RolloutInputs(noise.key(batch.starts) if ensemble else None)
        states = stepper.rollout(batch.history, batch.starts, steps, calendar, None, rollout_inputs)
        for lead, (usual, *parts) in enumerate(
            blend.ingredients(stepper, states, batch.starts, calendar)
        ):
            maps = torch.stack([*parts, batch.future[:, lead] - usual], 2) * weights[:, None]
            cells = maps.nan_to_num().flatten(3)
            products[lead] += validation.total(batch, cells @ cells.mT)
        count += batch.share.total
    if not ensemble:
        return best_shares(products, _DOUBT / count)
    shares = member_shares(products, _DOUBT / count)
    # Any share of the usual rain would wet every dry cell.
    shares[:, [channel.name in stepper.card.skewed for channel in stepper.card.channels], 0] = 1
    return shares


def member_shares(products: Tensor, doubt: float) -> Tensor:
    """Shares that damp a member to the truth's variance. Takes what `best_shares` takes.

    Beyond the leads trained on, members drift to too much variance, and so to too much spread. The
    least squared error would blur them, and a share above 1 would magnify their bias.
    """
    own, true = products[..., 0, 0], products[..., 2, 2]
    share = ((true / own + doubt) / (1 + doubt)).sqrt().nan_to_num(1.0).clamp(max=1)
    return torch.stack([share.round(decimals=2), torch.zeros_like(share)], -1)


def best_shares(products: Tensor, doubt: float) -> Tensor:
    """Shares of two forecasts, neither negative and together at most 1, with the least error.

    `products` is (..., 3, 3): sums of products of the two forecasts' anomalies and the truth's.
    """
    shares = torch.cartesian_prod(*[torch.arange(_SHARES + 1, dtype=torch.float64)] * 2)
    shares = shares[shares.sum(1) <= _SHARES] / _SHARES
    error = torch.nn.functional.pad(shares, (0, 1), value=-1.0)
    departure = torch.nn.functional.pad(shares - torch.tensor([1.0, 0.0]), (0, 1))
    forms = sum(w * v[:, :, None] * v[:, None] for w, v in ((1, error), (doubt, departure)))
    return shares[torch.einsum("...ij,sij->...s", products, forms).argmin(-1)]
