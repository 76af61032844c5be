"""A run's plan in words."""

from collections.abc import Sequence

from torch import nn

from climate_vit.channels import Channel
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.times import Calendar, format_duration
from climate_vit.training.runs.plan import Plan

Line = tuple[str, str]


def as_text(lines: Sequence[Line]) -> str:
    """A table of titles and texts, without the lines whose text is empty."""
    return "\n".join(f"{title:<12}{text}" for title, text in lines if text)


def data_lines(card: ModelCard) -> list[Line]:
    def names(channels: Sequence[Channel]) -> str:
        return ", ".join(map(str, channels))

    grid = f"{card.grid}, every {Calendar(card.calendar).format_step(card.step)}"
    if pairing := card.pairing:
        on_grid = f" on {pairing.grid}" if pairing.grid.size > 1 else ""
        return [
            ("Inputs", names(pairing.channels) + on_grid),
            ("Outputs", names(card.channels) + (" (simulated)" if card.simulated else "")),
            ("Static", names(card.statics)),
            ("Grid", grid),
        ]
    return [
        ("Channels", names(card.prognostic) + (" (simulated)" if card.simulated else "")),
        ("Diagnostics", names(card.diagnostics)),
        ("Forcings", names(card.forcings)),
        ("Static", names(card.statics)),
        ("Grid", grid),
    ]


def storage_lines(plan: Plan) -> list[Line]:
    return [("Reading", storage.text) for storage in plan.storages]


def model_lines(plan: Plan, steppers: Sequence[Stepper], device: str) -> list[Line]:
    """`device` names its kind and precision."""
    notes = [note for stepper in steppers for note in stepper.card.training["notes"]]
    return [
        ("Model", _describe_model(plan.architecture, steppers)),
        ("Budget", _describe_budget(plan, device)),
        ("Rate", f"{plan.recipe.lr:g}, weight decay {plan.recipe.weight_decay:g}"),
        *(("Note", note) for note in dict.fromkeys(notes)),
    ]


def _describe_model(architecture: Architecture, steppers: Sequence[Stepper]) -> str:
    weights = list(nn.ModuleList(steppers).parameters())
    total = sum(weight.numel() for weight in weights)
    trained = sum(weight.numel() for weight in weights if weight.requires_grad)
    if architecture.network:
        network = "(plug-in)"
    else:
        network = (
            f"({architecture.backbone}), width {architecture.width}, depth {architecture.depth}, "
            f"heads {architecture.heads}, patch size {architecture.patch_size}"
        )
    history = "" if steppers[0].card.pairing else f", history {architecture.past}"
    text = f"{architecture.name} {network}{history}: "
    text += f"{total / 1e6:.2f} M weights"
    if trained < total:
        text += f", {trained:,} of them trained"
    return text


def _describe_budget(plan: Plan, device: str) -> str:
    recipe = plan.recipe
    budgets = {
        "train.time": recipe.time and format_duration(recipe.time),
        "train.steps": recipe.steps,
    }
    text = " or ".join(f"{key}={value}" for key, value in budgets.items() if value)
    if plan.process_group.size > 1:
        device = f"{plan.process_group.size} x {device}"
    steps = "1 step" if recipe.rollout == 1 else f"up to {recipe.rollout} steps"
    text += f" on {device}; batch size {recipe.batch_size}"
    if plan.request.task.rolls_out:
        text += f", rollouts of {steps}"
    if recipe.replay:
        text += " by replay"
    if recipe.ensemble:
        text += "; an ensemble"
    return text
