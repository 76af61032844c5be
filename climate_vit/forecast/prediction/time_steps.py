"""Whether inputs suit a model in time: their spacing, their hours and their season."""

import calendar as gregorian
import math

import numpy as np

from climate_vit.errors import InputError, listing
from climate_vit.forecast.prediction.samples import InputSamples, states_among
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.times import DAY, HOUR, YEAR, Calendar


def hours_within_means(samples: InputSamples, card: ModelCard) -> np.ndarray:
    """Where daily means are given to a model of states, the times of day that it knows, in seconds.

    The mean of its outputs at those times is free of the daily cycle that any one of them has.
    Other inputs that are of another kind than in training are refused.
    """
    source, own, trained = samples.source, samples.step, samples.pairing.step
    spacing = source.calendar.format_step(own)
    step = Calendar(card.calendar).format_step(trained)
    if trained >= DAY and own < trained and states_among(samples.pairing.channels):
        fix = f"Average them over {step}, or if it learnt from single times, set data.step={step}."
        if source.has_leads:
            fix = f"Give a forecast of means, as `rollout` writes with {FLAG(mean=step)}."
        raise InputError(
            f"The maps of {source.label} are {spacing} apart, and the model learnt from one map "
            f"for each {step}, which has no daily cycle. {fix}"
        )
    if not source.says_mean or own <= trained:
        return np.zeros(0, np.int64)
    if own != DAY or len(states_among(card.channels)) < len(card.channels):
        raise InputError(
            f"{source.label} holds means over {spacing}, and the model learnt from maps {step} "
            "apart. Give such maps, or train a model on such means."
        )
    grain = math.gcd(trained, DAY)
    return np.arange(card.offset % grain, DAY, grain)


def unseen_times(stepper: Stepper, samples: InputSamples, anchors: np.ndarray) -> dict[str, str]:
    """A sentence on each month, and on the hours, of these anchors that training did not have."""
    card, calendar, rules = stepper.card, samples.source.calendar, samples.rules
    notes = {}
    if card.step < YEAR:
        for month in np.setdiff1d(calendar.months(anchors)[0] % 12, stepper.trained_months):
            name = gregorian.month_name[month + 1]
            notes[name] = f"The model was not trained on {name}, so it may be wrong there."
    # The steps that an hourly model learns from end at every time of its output.
    step = card.step if rules.input_step else samples.pairing.step
    if 0 < step < DAY and np.any((anchors - card.offset) % step):
        hours = listing(f"{time / HOUR:02g}" for time in range(card.offset % step, DAY, step))
        notes["hours"] = (
            f"The model learnt from inputs at {hours} UTC. At other hours, its daily cycle "
            "is untested."
        )
    return notes
