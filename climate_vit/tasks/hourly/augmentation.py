"""Steps of other weather, made from those of the record, so that a short one is not memorised."""

import numpy as np
from torch import Tensor
from torch.nn.functional import interpolate

from climate_vit.data.conventions.accumulations import accumulation_in
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.hourly.step_filler import anomalies_of
from climate_vit.tasks.paired_samples import InputMaps
from climate_vit.tasks.samples import Batch
from climate_vit.times import DAY, Calendar

_MOST_GAIN = 1.65  # of the anomalies, and the inverse of the least
# Standard deviations of the daily cycle's strength: over the whole map, and from place to place.
_CYCLE_SPREAD, _LOCAL_CYCLE_SPREAD = 0.4, 0.5
_CELLS_PER_CLOUD = 7


def with_other_weather(
    estimator: Estimator, batch: Batch, calendar: Calendar, random: np.random.Generator
) -> Batch:
    """Each step with weaker or stronger anomalies, and the daily cycle of another sky.

    What the first guess misses is scaled with the anomalies. Accumulations and bounded channels
    stay as they are.
    """
    card, inputs = estimator.card, InputMaps(batch.history, batch.starts, calendar)
    is_free = [not accumulation_in(c) and c.name not in card.limits for c in card.channels]
    exponents = random.uniform(-1, 1, (batch.share.total, 1))[batch.share.padded] * is_free
    gain = batch.history.new_tensor(_MOST_GAIN**exponents)[:, None, :, None, None]
    scaled = inputs._replace(maps=inputs.maps + (gain - 1) * anomalies_of(estimator, inputs))
    targets = estimator.first_guess(scaled) + gain * (batch.future - estimator.first_guess(inputs))

    added = _cycle_change(batch, card.grid.shape, random) * _daily_cycle(estimator, inputs)
    added = added * added.new_tensor(is_free)[:, None, None]
    return batch._replace(history=scaled.maps + added[:, :2], future=targets + added[:, 2:])


def _daily_cycle(estimator: Estimator, inputs: InputMaps) -> Tensor:
    """The climatology less its daily mean, at the two input times and then at the outputs'."""
    pairing, anchors = estimator.pairing, inputs.anchors[:, None]
    own, over_a_day = (
        estimator.stepper.normal(anchors + anchors.new_tensor(offsets), inputs.calendar)
        for offsets in ([*pairing.input_offsets, *pairing.output_offsets], range(0, DAY, DAY // 4))
    )
    return own - over_a_day.mean(1, keepdim=True)


def _cycle_change(batch: Batch, shape: tuple[int, int], random: np.random.Generator) -> Tensor:
    """(sample, 1, 1, row, column): a smooth random field. At -1, no daily cycle is left."""
    count, coarse = batch.share.total, [length // _CELLS_PER_CLOUD + 1 for length in shape]
    change = random.normal(0, _CYCLE_SPREAD, (count, 1, 1, 1))
    change = change + random.normal(0, _LOCAL_CYCLE_SPREAD, (count, 1, *coarse))
    smooth = interpolate(
        batch.history.new_tensor(change[batch.share.padded]), shape, mode="bicubic"
    )
    return smooth.clamp(min=-1)[:, None]
