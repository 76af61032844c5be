"""Training: from files and keys to a run folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xarray as xr
from omegaconf import OmegaConf

from climate_vit.console import log
from climate_vit.data.catalogue import Data, PathLike, paths_of
from climate_vit.data.prepare import prepare
from climate_vit.data.splits import SPLITS
from climate_vit.errors import InputError
from climate_vit.forecast.forecaster import Forecaster
from climate_vit.model.card import ModelCard
from climate_vit.model.step import Stepper
from climate_vit.model.transfer import Account, tie
from climate_vit.outputs import MODEL_FILE, is_vacant, writing
from climate_vit.report.loss_curve import save_loss_curve
from climate_vit.times import format_duration
from climate_vit.training.budget import Budget
from climate_vit.training.finetuning import initialise
from climate_vit.training.recipe import Recipe
from climate_vit.training.trainer import LOG_FILE, Job, Outcome, fit, make_trainer, seeded
from climate_vit.workflows.configuration import compose_config, data_keys, listed_data_keys
from climate_vit.workflows.planning import Plan, Request
from climate_vit.workflows.training_set import Selection, TrainingSet

CONFIG_FILE = "config.yaml"

DataSet = tuple[Data, dict[str, Any]]


def train(
    fields: Data,
    overrides: Sequence[str] = (),
    *,
    out: PathLike,
    also: Sequence[tuple[Data, Sequence[str]]] = (),
) -> Forecaster:
    """Train a forecaster on a dataset or paths, with `key=value` overrides, into a new folder.

    `also` holds further data sets for pre-training, each with its own `data.*` overrides.
    """
    others = [(data, data_keys(keys)) for data, keys in also]
    run_training(fields, compose_config(overrides), Path(out), others)
    return Forecaster.load(out)


def run_training(
    data: Data, config: dict[str, Any], run: Path, also: Sequence[DataSet] = ()
) -> Outcome:
    listed = [(keys["paths"] or [], keys) for keys in map(listed_data_keys, config["also"])]
    run, given = run.expanduser(), [(data, config["data"]), *listed, *also]
    _require_new(run)
    request, trainer = Request.of(config), make_trainer(config["trainer"], run)
    if request.frozen and len(given) > 1:
        raise InputError("A light decoder learns from one data set. Leave --also out.")
    selections = [Selection.of(data, keys, request.frozen) for data, keys in given]
    device = trainer.strategy.root_device
    plan, times = Plan(request, selections, device), [s.times("train", "val") for s in selections]
    plan.recipe(times)  # refuses what it can before any data is read

    with ExitStack() as stack:
        sets = [
            TrainingSet(selection, stack.enter_context(prepare(selection.record, own)))
            for selection, own in zip(selections, times, strict=True)
        ]
        recipe, past = plan.recipe([each.clean for each in sets]), plan.architecture.past
        budget = Budget(
            recipe.time, recipe.steps and recipe.steps * trainer.accumulate_grad_batches
        )
        stack.enter_context(seeded(config["seed"]))
        steppers = [_stepper(each, plan, recipe) for each in sets]
        tie(steppers)
        _announce(steppers, recipe, f"{device.type}, {trainer.precision}")

        chosen = [_data_keys(data, s.card) for (data, _), s in zip(given, steppers, strict=True)]
        steppers[0].card.config.update(
            data=chosen[0],
            also=chosen[1:],
            model=plan.architecture.as_keys(),
            train=asdict(recipe) | {"time": recipe.time and format_duration(recipe.time)},
            trainer=config["trainer"] | {"precision": str(trainer.precision)},
            seed=config["seed"],
            init=config["init"],
        )
        _create(run, steppers[0].card.config)
        training, validation = (
            [s.samples(split, past) for s in sets] for split in ("train", "val")
        )
        learnt = len(request.frozen.card.channels) if request.frozen else 0
        try:
            with writing(run):
                job = Job(steppers, training, validation, recipe, config["seed"], learnt)
                return fit(trainer, job, budget, run)
        finally:
            if (run / LOG_FILE).exists():
                save_loss_curve(run / LOG_FILE, run / "loss.png", steppers[0].card.simulated)


def _stepper(data_set: TrainingSet, plan: Plan, recipe: Recipe) -> Stepper:
    sources = plan.request.sources_for(data_set.selection)
    stepper = data_set.stepper(
        plan.architecture, next(iter(sources), None), objective=recipe.objective
    )
    account = initialise(stepper, sources, recipe) if sources else Account()
    card, past = stepper.card, plan.architecture.past
    _tell(
        ("Channels", ", ".join(map(str, card.channels)) + " (simulated)" * card.simulated),
        ("Static", ", ".join(map(str, card.statics))),
        ("Grid", f"{card.grid}, every {format_duration(card.step)}"),
        ("data.train", data_set.account("train", past)),
        ("data.val", data_set.account("val", past)),
        ("data.test", card.periods.get("test", "none: no times are left")),
        *(("init", line) for line in account.lines() if sources),
    )
    return stepper


def _require_new(run: Path) -> None:
    if not is_vacant(run):
        what = "a run" if (run / MODEL_FILE).exists() else "other files"
        held = f"already holds {what}" if run.is_dir() else "is a file"
        raise InputError(f"--out {run} {held}, and nothing is overwritten. Choose a new folder.")


def _create(run: Path, config: dict[str, Any]) -> None:
    _require_new(run)
    with writing(run):
        run.mkdir(parents=True, exist_ok=True)
        with (run / CONFIG_FILE).open("x", encoding="utf-8") as file:
            OmegaConf.save(config, file)


def _data_keys(data: Data, card: ModelCard) -> dict[str, Any]:
    """With every choice filled in."""
    return {
        "paths": None if isinstance(data, xr.Dataset | xr.DataArray) else paths_of(data),
        "variables": [channel.name for channel in card.channels],
        **{name: card.periods.get(name) for name in SPLITS},
        **asdict(card.reading),
    }


def _announce(steppers: Sequence[Stepper], recipe: Recipe, machine: str) -> None:
    a = steppers[0].card.architecture
    weights = {parameter for stepper in steppers for parameter in stepper.parameters()}
    total, trained = (
        sum(w.numel() for w in weights if w.requires_grad or f) for f in (True, False)
    )
    budget = f"time={format_duration(recipe.time)}" if recipe.time else f"steps={recipe.steps}"
    _tell(
        (
            "Model",
            f"{a.name} ({a.backbone}), width {a.width}, depth {a.depth}, heads {a.heads}, patch "
            f"size {a.patch_size}, history {a.past}: {total / 1e6:.2f} M weights"
            + f", {trained:,} of them trained"
            * (trained < total),
        ),
        (
            "Budget",
            f"train.{budget} on {machine}; batch size {recipe.batch_size}, "
            f"rollouts of up to {recipe.rollout} steps" + " by replay" * bool(recipe.replay),
        ),
    )


def _tell(*lines: tuple[str, str]) -> None:
    for name, text in lines:
        if text:
            log.info(f"{name:<11}{text}")
