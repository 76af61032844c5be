"""Training: from files and keys to a run folder."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from omegaconf import OmegaConf

from climate_vit.console import log
from climate_vit.data.catalogue import Data, PathLike, open_catalogue, paths_of
from climate_vit.data.prepare import prepare
from climate_vit.data.record import Record
from climate_vit.data.splits import SPLITS, split_record
from climate_vit.errors import InputError
from climate_vit.forecast.forecaster import Forecaster
from climate_vit.model.card import ModelCard
from climate_vit.model.step import Stepper
from climate_vit.outputs import MODEL_FILE, is_vacant, writing
from climate_vit.reading import Reading
from climate_vit.report.loss_curve import save_loss_curve
from climate_vit.times import format_duration, parse_duration
from climate_vit.training.budget import Budget
from climate_vit.training.defaults import Machine, Problem, choose_architecture, choose_recipe
from climate_vit.training.recipe import Recipe
from climate_vit.training.trainer import LOG_FILE, Outcome, fit, make_trainer, seeded
from climate_vit.workflows.configuration import compose_config
from climate_vit.workflows.training_set import TrainingSet, require_samples, step_of

CONFIG_FILE = "config.yaml"


def train(fields: Data, overrides: Sequence[str] = (), *, out: PathLike) -> Forecaster:
    """Train a forecaster on a dataset or on paths, with `key=value` overrides, into a new folder."""
    run_training(fields, compose_config(overrides), Path(out))
    return Forecaster.load(out)


def run_training(data: Data, config: dict[str, Any], run: Path) -> Outcome:
    run = run.expanduser()
    _require_new(run)
    _parse_budget(config)
    trainer = make_trainer(config["trainer"], run)
    record = _open_record(data, config["data"])
    step = step_of(record)
    periods = split_record(record, {name: config["data"][name] for name in SPLITS})
    times = record.times[periods["train"].holds(record.times) | periods["val"].holds(record.times)]

    device = trainer.strategy.root_device
    trained = int(periods["train"].holds(times).sum())
    problem = Problem(record.grid, len(record.channels), trained, step, Machine.of(device))
    architecture = choose_architecture(problem, config["model"], config["train"])
    choose_recipe(problem, architecture, config["train"], (1, 1))  # refuses bad keys early
    history = architecture.history
    for name, key in (("train", "rollout"), ("val", "val_steps")):
        require_samples(record, times, name, periods[name], history, config["train"][key] or 1)

    with prepare(record, times) as prepared:
        named = config["data"]["variables"] is not None
        dataset = TrainingSet.of(record, prepared, periods, named)
        reach = dataset.reach("train", history), dataset.reach("val", history)
        recipe = choose_recipe(problem, architecture, config["train"], reach)
        for name, steps in (("train", recipe.rollout), ("val", recipe.val_steps)):
            require_samples(record, dataset.clean, name, periods[name], history, steps)
        phases, counts = np.unique(times % step, return_counts=True)
        card = ModelCard(
            architecture,
            record.grid,
            dataset.channels,
            dataset.statics,
            step,
            offset=int(phases[counts.argmax()]),
            reading=record.catalogue.reading,
            periods={name: period.text for name, period in periods.items()},
            calendar=record.calendar.name,
            simulated=record.catalogue.simulated,
        )
        card.config.update(_resolved(config, card, recipe, data, str(trainer.precision)))
        batches = recipe.steps and recipe.steps * trainer.accumulate_grad_batches
        budget = Budget(recipe.time, batches)
        with seeded(config["seed"]):
            stepper = Stepper(card, dataset.scales)
            if log.isEnabledFor(logging.INFO):
                _announce(stepper, dataset, recipe, f"{device.type}, {trainer.precision}")
            _create(run, card.config)
            samples = dataset.samples("train", history), dataset.samples("val", history)
            try:
                with writing(run):
                    return fit(
                        trainer,
                        stepper,
                        recipe,
                        samples,
                        record.calendar,
                        config["seed"],
                        budget,
                        run,
                    )
            finally:
                if (run / LOG_FILE).exists():
                    save_loss_curve(run / LOG_FILE, run / "loss.png", card.simulated)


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


def _parse_budget(config: dict[str, Any]) -> None:
    keys = config["train"]
    if keys["time"] is not None and keys["steps"] is not None:
        raise InputError("train.time and train.steps are both set. A run has one budget: drop one.")
    if keys["time"] is not None:
        keys["time"] = parse_duration(keys["time"], "train.time")
    if not 0 <= config["seed"] < 2**63:
        raise InputError(f"seed is {config['seed']}; it must be from 0 to 2^63.")


def _open_record(data: Data, keys: dict[str, Any]) -> Record:
    reading = Reading.parse({key.name: keys[key.name] for key in fields(Reading)})
    catalogue = open_catalogue(data, reading)
    names = keys["variables"]
    if names is not None:
        names = [str(name) for name in (names if isinstance(names, list) else [names])]
    record = Record(catalogue, catalogue.pick(names, "data.variables"))
    if lost := len(record.all_times) - len(record.times):
        log.warning(f"{lost:,} times lack one of the channels, and are not used.")
    return record


def _resolved(
    config: dict[str, Any], card: ModelCard, recipe: Recipe, data: Data, precision: str
) -> dict[str, Any]:
    """The configuration with every choice filled in."""
    paths = None if isinstance(data, xr.Dataset | xr.DataArray) else paths_of(data)
    return {
        "data": {
            "paths": paths,
            "variables": [channel.name for channel in card.channels],
            **{name: card.periods.get(name) for name in SPLITS},
            **asdict(card.reading),
        },
        "model": asdict(card.architecture) | {"positions": list(card.architecture.positions)},
        "train": asdict(recipe) | {"time": recipe.time and format_duration(recipe.time)},
        "trainer": config["trainer"] | {"precision": precision},
        "seed": config["seed"],
    }


def _announce(stepper: Stepper, dataset: TrainingSet, recipe: Recipe, machine: str) -> None:
    card = stepper.card
    a, weights = card.architecture, sum(p.numel() for p in stepper.parameters())
    budget = (
        f"train.time={format_duration(recipe.time)}"
        if recipe.time
        else f"train.steps={recipe.steps}"
    )
    lines = {
        "Channels": ", ".join(map(str, card.channels)) + " (simulated)" * card.simulated,
        "Static": ", ".join(map(str, card.statics)),
        "Grid": f"{card.grid}, every {format_duration(card.step)}",
        "data.train": dataset.account("train", a.history),
        "data.val": dataset.account("val", a.history),
        "data.test": card.periods.get("test", "none: no times are left"),
        "Model": f"{a.backbone}, width {a.width}, depth {a.depth}, heads {a.heads}, patch size "
        f"{a.patch_size}, history {a.history}: {weights / 1e6:.2f} M weights",
        "Budget": f"{budget} on {machine}; batch size {recipe.batch_size}, "
        f"rollouts of up to {recipe.rollout} steps",
    }
    for name, text in lines.items():
        if text:
            log.info(f"{name:<11}{text}")
