"""Opening what `evaluate` is given: models, forecast files, the open data and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from climate_vit.channels import Channel, canonical_name
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.reanalysis import Reanalysis
from climate_vit.data.forecasts.stored import NoForecastError, StoredForecast
from climate_vit.data.opendata.analyses import split_open_data
from climate_vit.data.opendata.portal import IFS, is_open_data
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.sources import names_model
from climate_vit.options import FLAG
from climate_vit.options.declaration import options_of
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.options.predict import PredictOptions
from climate_vit.options.rollout import ComputeOptions
from climate_vit.parallel.group import ProcessGroup
from climate_vit.read_options import ReadOptions
from climate_vit.verify.baselines import BASELINE_WORDS
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.members import mean_of_members, members_in
from climate_vit.verify.evaluation.models import (
    OnDemandForecast,
    refuse_unused_options,
    rollout_options,
)
from climate_vit.verify.evaluation.names import BaselineWord, NamedForecasts, Source, name_forecasts
from climate_vit.verify.evaluation.open_data import OpenDataRequest, require_start
from climate_vit.verify.evaluation.predictions import (
    OnDemandPrediction,
    not_comparable,
    require_one_kind,
    rules_of,
)
from climate_vit.verify.evaluation.truth import truth_for

if TYPE_CHECKING:
    from climate_vit.forecast.forecaster import Forecaster
    from climate_vit.forecast.predictor import Predictor


@dataclass(frozen=True)
class EvaluationInputs:
    """`fields` is the truth, and what models start from or, by default, make their inputs of."""

    fields: Data
    options: EvaluateOptions
    read_options: ReadOptions
    process_group: ProcessGroup

    def open_forecasts(self, forecast: Any) -> NamedForecasts:
        named = name_forecasts(forecast, self.options.compare, self._open)
        sources = list(named.sources.values())
        cards = [each.model.card for each in sources if isinstance(each, OnDemandForecast)]
        used = {name for card in cards for name in self._substitutes_for(card.inputs)}
        if unused := sorted(set(self.options.stand_ins or {}) - used):
            raise InputError(
                f"{FLAG.stand_ins} {listing(unused)}: no model among the forecasts reads such a "
                "channel. Check the name, or leave it out."
            )
        require_one_kind(sources, self.options)
        refuse_unused_options(self.options, sources, named.first.label)
        return named

    def open_truth(self, named: NamedForecasts, caveats: Caveats) -> GriddedDataset:
        def truth_in(catalogue: Catalogue) -> GriddedDataset:
            options = self.options
            return truth_for(
                named.forecasts, catalogue, options.variables, options.regrid, options.mean
            )

        if split_open_data(self.fields)[0]:
            return truth_in(self._open_data(named.first).analyses())
        if rules_of(named.forecasts).climate_years:
            members = members_in(self.fields, self.read_options, named.forecasts[0])
            return mean_of_members([*map(truth_in, members)], caveats)
        return truth_in(self._catalogue(named.first))

    def _open(self, given: Any, first: Source | None = None) -> Source:
        """`first` is the first forecast, unless that is the one being opened."""
        if is_open_data(given):
            return self._open_data(first).forecast(given)
        prediction = first if isinstance(first, Forecast) and not first.has_leads else None
        if isinstance(given, str) and given in BASELINE_WORDS:
            if prediction:
                raise not_comparable(prediction.label, given)
            return BaselineWord(given)
        if names_model(given):
            return self._open_model(given, is_first=first is None)
        try:
            return StoredForecast(given, self.read_options.for_forecasts())
        except NoForecastError:
            if not prediction:
                raise
            return self._open_fields(given, prediction)

    def _open_fields(self, given: Data, prediction: Forecast) -> Reanalysis:
        """Beside a prediction, any fields at valid times can be compared: another method's, say."""
        catalogue = open_catalogue(given, self.read_options.for_forecasts()).in_equal_months()
        held = [channel.name for channel in prediction.channels if catalogue.holds(channel.name)]
        return Reanalysis(GriddedDataset(catalogue, catalogue.pick(held or None, FLAG.compare)))

    def _open_data(self, first: Source | None) -> OpenDataRequest:
        return OpenDataRequest(self.fields, self.options, self.read_options, first)

    def _open_model(self, given: Any, is_first: bool) -> Forecast:
        from climate_vit.forecast.forecaster import Forecaster
        from climate_vit.forecast.loading import load
        from climate_vit.forecast.predictor import Predictor

        is_loaded = isinstance(given, Forecaster | Predictor)
        model: Forecaster | Predictor = given if is_loaded else load(given, self.options.device)
        model.on(self.process_group)
        if isinstance(model, Forecaster):
            return self._bind(model, is_first)
        return self._predict(model)

    def _predict(self, model: "Predictor") -> OnDemandPrediction:
        """data.step is for the truth, and so is data.member where the inputs are other files."""
        unused = () if model.is_ensemble else ("members", "seed")
        names = [name for name in options_of(ComputeOptions) if name not in unused]
        options = PredictOptions(**{name: getattr(self.options, name) for name in names})
        inputs, read_options = self.options.inputs, replace(self.read_options, step=None)
        if inputs is None:
            made = model.prediction(self.fields, options, read_options, False, from_truth=True)
        else:
            made = model.prediction(inputs, options, replace(read_options, member=None), False)
        return OnDemandPrediction(made, model.is_ensemble)

    def _bind(self, model: "Forecaster", is_first: bool) -> OnDemandForecast:
        from climate_vit.forecast.plan import BoundModel

        if split_open_data(self.fields)[0]:
            require_start(IFS, self.options.start)
        options = rollout_options(self.options, is_first, model.is_ensemble)
        options = replace(options, stand_ins=self._substitutes_for(model.stepper.card.inputs))
        read_options = replace(self.read_options, step=None)  # data.step is for the truth
        bound = BoundModel(model.steppers, model.label, self.fields, options, read_options)
        return OnDemandForecast(bound)

    def _substitutes_for(self, channels: Sequence[Channel]) -> dict[str, str]:
        """A substitute holds for each model that reads its channel."""
        names = {channel.name.lower() for channel in channels}
        given = self.options.stand_ins or {}
        return {name: each for name, each in given.items() if canonical_name(name).lower() in names}

    def _catalogue(self, first: Source) -> Catalogue:
        """The truth's files, read as the first forecast's model read its data."""
        stored = first.read_options if isinstance(first, Forecast) else ReadOptions()
        read_options = replace(stored, step=None).updated(self.read_options)
        opened = first.model.dataset.catalogue if isinstance(first, OnDemandForecast) else None
        if opened is None or opened.read_options != read_options:
            opened = open_catalogue(self.fields, read_options)
        opened.require_members(self.read_options.member)
        return opened if isinstance(first, Forecast) else opened.in_equal_months()
