"""The arithmetic of hourly output: a step's change, or its total, is shared among its hours."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from climate_vit.data.conventions.accumulations import accumulation_in, is_unsigned
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.model.card import ModelCard
from climate_vit.model.network.clock import Clock, phases
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.times import DAY, Calendar

_FITTED_VALUES = 2**29  # of the targets, unless the fewest times hold more
_FEWEST_FITTED_TIMES = 2400
_SEASON_TERMS = 3  # a constant, and one wave a year
_MONTHS_WITH_SEASONS = 5  # in fewer, the wave would fit the weather
_SEASON_RIDGE = 0.05  # for each sample; it settles the wave where a record has few months
_LEAST_SHARE = 1e-6
_RAIN_SCALE = 4.0  # rain is compressed beyond this many parts of its standard deviation


def anomalies_of(estimator: Estimator, inputs: InputMaps) -> Tensor:
    """The inputs less the climatology of their hour and season."""
    times = inputs.anchors[:, None] + inputs.anchors.new_tensor(estimator.pairing.input_offsets)
    return inputs.maps - estimator.stepper.normal(times, inputs.calendar)


class StepFiller(Estimator):
    """Each output time has an increment: the change since the time before, or an accumulation.

    The increments of a step add up to what the inputs give: the change between its ends, or its
    total. `interpolation` shares that equally, and `bias_corrected` as is usual in each cell at
    that time of day. The network corrects the latter.
    """

    @classmethod
    def fit(
        cls, card: ModelCard, train: Sequence[PairedSamples], val: Sequence[PairedSamples]
    ) -> dict[str, Tensor]:
        """`usual` holds the mean increments: (time of day, season term, channel, row, column)."""
        samples = train[0]
        months = np.unique(samples.calendar.months(samples.times)[0] % 12)
        shape = _usual_shape(card, _SEASON_TERMS if len(months) >= _MONTHS_WITH_SEASONS else 1)
        most = max(_FITTED_VALUES // samples.mean.numel(), _FEWEST_FITTED_TIMES)
        is_accumulation = _accumulations(card)
        grams, sums = torch.zeros(*shape[:2], shape[1]), torch.zeros(shape)
        for inputs, targets in samples.chunks(most // len(samples.pairing.output_offsets)):
            states = torch.cat([inputs.maps[:, :1], targets], 1)
            increments = torch.where(is_accumulation, targets, states.diff(dim=1)).nan_to_num()
            times = inputs.anchors[:, None] + torch.tensor(samples.pairing.output_offsets)
            hours, terms = _clock(card, times.flatten(), inputs.calendar, shape[1])
            grams.index_add_(0, hours, terms[:, :, None] * terms[:, None])
            for term, weights in enumerate(terms.T[..., None, None, None]):
                sums[:, term].index_add_(0, hours, weights * increments.flatten(0, 1))
        ridge = _SEASON_RIDGE * grams[:, :1, :1] * (torch.arange(shape[1]) > 0).float().diag()
        usual = torch.linalg.pinv(grams + ridge) @ sums.flatten(2)
        return {"usual": usual.view(shape)}

    @classmethod
    def fitted_bytes(cls, card: ModelCard) -> int:
        return 4 * math.prod(_usual_shape(card, _SEASON_TERMS))

    def first_guess(self, inputs: InputMaps) -> Tensor:
        return self._outputs(inputs, self._shared(inputs, self._usual(inputs)))

    def baseline(self, name: str, inputs: InputMaps) -> Tensor:
        usual = self._usual(inputs)
        weights = usual if name == "bias_corrected" else torch.zeros_like(usual)
        return self.masked(self._constrained(inputs, self._shared(inputs, weights), False))

    def features(self, inputs: InputMaps, guess: Tensor) -> Tensor:
        """No feature holds the mean of a map, so a warmer spell is filled in as any other is."""
        usual, anomalies = self._usual(inputs), self.masked(anomalies_of(self, inputs))
        start, end = (anomalies - anomalies.nanmean((3, 4), keepdim=True)).unbind(1)
        change = self._total(inputs) - usual.sum(1)
        # An accumulation at the start belongs to the step before, and a forecast's first lacks it.
        amount = self._total(inputs) / self.stepper.std[:, None, None]
        amount = torch.where(self._is_rain, torch.asinh(_RAIN_SCALE * amount), amount)
        start, end = (torch.where(self._is_accumulation, amount, each) for each in (start, end))
        change = torch.where(self._is_accumulation, 0.0, change)

        count = usual.shape[1]
        place = ((torch.arange(count) + 0.5) / count - 0.5).to(usual).view(1, -1, 1, 1, 1)
        sunlight = self._sunlight(inputs)
        parts = (
            place * (start + end)[:, None],
            start[:, None],
            change[:, None],
            usual - usual.mean(1, keepdim=True),
            place,
            sunlight,
            sunlight - sunlight.mean(1, keepdim=True),
        )
        return torch.cat([p.expand(*usual.shape[:2], -1, *usual.shape[3:]) for p in parts], 2)

    def corrected(
        self, inputs: InputMaps, guess: Tensor, correction: Tensor, training: bool
    ) -> Tensor:
        """The correction is added to the increments or, if they are never negative, scales them."""
        usual = self._usual(inputs)
        logits = torch.where(self._is_unsigned, correction / self._unit, 0.0)
        scaled = usual.clamp(min=0) * (logits - logits.amax(1, keepdim=True)).exp()
        weights = torch.where(self._is_unsigned, scaled, usual + correction / 2)
        return self._constrained(inputs, self._shared(inputs, weights), training)

    def _usual(self, inputs: InputMaps) -> Tensor:
        """(sample, output offset, channel, row, column): the usual increments."""
        times, maps = self.valid_times(inputs), self.fitted["usual"]
        hours, terms = _clock(self.card, times.flatten(), inputs.calendar, maps.shape[1])
        usual = maps[hours, 0]
        for term in range(1, maps.shape[1]):
            usual += terms[:, term, None, None, None] * maps[hours, term]
        usual = usual.unflatten(0, times.shape)
        # A few storms make the mean rain of an hour, so half of its daily cycle is trusted.
        return torch.where(self._is_rain, (usual + usual.mean(1, keepdim=True)) / 2, usual)

    def _total(self, inputs: InputMaps) -> Tensor:
        """(sample, channel, row, column): what a step's increments add up to."""
        start, end = inputs.maps.nan_to_num().unbind(1)
        return torch.where(self._is_accumulation, end, end - start)

    def _shared(self, inputs: InputMaps, weights: Tensor) -> Tensor:
        """Increments that follow `weights`, shifted or scaled so that they add up."""
        total = self._total(inputs)[:, None]
        shifted = weights - weights.mean(1, keepdim=True) + total / weights.shape[1]
        if not self._is_unsigned.any():
            return shifted
        least = _LEAST_SHARE * self.stepper.std[:, None, None]
        shares = weights.clamp(min=0) + least
        scaled = total.clamp(min=0) * shares / shares.sum(1, keepdim=True)
        return torch.where(self._is_unsigned, scaled, shifted)

    def _outputs(self, inputs: InputMaps, increments: Tensor) -> Tensor:
        states = inputs.maps[:, :1].nan_to_num() + increments.cumsum(1)
        return torch.where(self._is_accumulation, increments, states)

    def _constrained(self, inputs: InputMaps, increments: Tensor, training: bool) -> Tensor:
        """The outputs, within their bounds. The last state is the input itself, to the last bit."""
        outputs = self.stepper.bounds(self._outputs(inputs, increments), training)
        end = torch.where(self._is_accumulation, outputs[:, -1], inputs.maps[:, 1])
        return torch.cat([outputs[:, :-1], end[:, None]], 1)

    def _sunlight(self, inputs: InputMaps) -> Tensor:
        """(sample, output offset, 1, row, column): the sun's height halfway through each."""
        times = self.valid_times(inputs) - self.card.step // 2
        clock = Clock(self.card.grid, season=True).to(times.device)
        height = clock.sun(times.flatten(), inputs.calendar).clamp(min=0)
        return height.unflatten(0, (*times.shape, 1))

    @property
    def _unit(self) -> Tensor:
        return self.fitted.get("unit", self.stepper.std)[:, None, None]

    @cached_property
    def _is_accumulation(self) -> Tensor:
        return _accumulations(self.card).to(self.stepper.device)

    @cached_property
    def _is_unsigned(self) -> Tensor:
        kinds = map(accumulation_in, self.card.channels)
        flags = [bool(kind and is_unsigned(kind.quantity)) for kind in kinds]
        return torch.tensor(flags, device=self.stepper.device)[:, None, None]

    @cached_property
    def _is_rain(self) -> Tensor:
        flags = torch.tensor(list(map(is_skewed, self.card.channels)), device=self.stepper.device)
        return flags[:, None, None] & self._is_accumulation


def _accumulations(card: ModelCard) -> Tensor:
    """(channel, 1, 1): whether each is an accumulation."""
    return torch.tensor([bool(accumulation_in(c)) for c in card.channels])[:, None, None]


def _usual_shape(card: ModelCard, terms: int) -> tuple[int, ...]:
    return math.ceil(DAY / card.step), terms, len(card.channels), *card.grid.shape


def _clock(card: ModelCard, times: Tensor, calendar: Calendar, count: int) -> tuple[Tensor, Tensor]:
    """For each time, its place among the times of a day, and its (time, term) season terms."""
    year = phases(times, calendar)[1].float()
    terms = torch.stack([torch.ones_like(year), year.sin(), year.cos()], 1)
    return times % DAY // card.step, terms[:, :count]
