"""A model trained for downscaling, hourly output or projection, as users hold it."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from climate_vit.console import log
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import InputError
from climate_vit.forecast.prediction.opening import InputOpener
from climate_vit.forecast.prediction.stream import Prediction
from climate_vit.forecast.trained_model import TrainedModel
from climate_vit.forecast.writing.memory import in_memory
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG, takes_options
from climate_vit.options.common import PathLike
from climate_vit.options.predict import PredictOptions
from climate_vit.options.rollout import ForecastFileOptions
from climate_vit.read_options import ReadOptions
from climate_vit.tasks import paired_task_of, task_of


class Predictor(TrainedModel):
    """A model that maps inputs to outputs. `climate_vit.train` and `climate_vit.load` give one."""

    def __init__(self, steppers: Sequence[Stepper], label: str) -> None:
        super().__init__(steppers, label)
        if self.card.pairing is None:
            task_of(self.card).require_rollouts()
            raise InputError(
                f"{label} is a forecaster, which steps forward from a start. Run it with "
                "`climate-vit rollout`, or in Python with `climate_vit.load(MODEL).rollout`."
            )
        self._pairing = self.card.pairing

    @property
    def inputs(self) -> list[str]:
        """The channels that it reads."""
        return [channel.name for channel in self._pairing.channels]

    def __repr__(self) -> str:
        kind = "an ensemble of " if self.is_ensemble else ""
        text = f"{kind}{', '.join(self.channels)} on {self.grid}, from {', '.join(self.inputs)}"
        return f"<Predictor {self.card.objective}: {text}>"

    @takes_options(PredictOptions, ReadOptions, positional=["start"])
    def predict(self, inputs: Data | Sequence[Data], **keywords: Any) -> xr.Dataset:
        """Predict into memory, on `(time, [number,] [level,] y, x)`. `time` is the valid time.

        `inputs` is a dataset or paths. If it is a forecast, the result keeps its starts, leads and
        members; for hourly output, a list may hold the reanalysis of its starts beside it. `start`
        may also be a list or an index. The keywords from `step` on are the `data.*` keys of the
        inputs, where they differ from training's.
        """
        return self._run(lambda: self._plan(inputs, keywords), keywords, in_memory)

    @takes_options(ForecastFileOptions, PredictOptions, ReadOptions, positional=["start"])
    def predict_to(self, out: PathLike, inputs: Data | Sequence[Data], **keywords: Any) -> None:
        """Like `predict`, but streamed to a file or store, in constant memory."""
        self._write(lambda: self._plan(inputs, keywords), out, keywords, [inputs])

    def prediction(
        self,
        inputs: Any,
        options: PredictOptions,
        read_options: ReadOptions,
        strict: bool = True,
        from_truth: bool = False,
    ) -> Prediction:
        """Open the inputs and refuse what cannot be done, without computing anything.

        strict: whether inputs that lack a time or a value are refused, and not left out
        from_truth: whether `inputs` are the model's targets, from which its inputs are made
        """
        if options.precision == "tf32" and self.stepper.device.type != "cuda":
            raise InputError(f"{FLAG.precision} tf32 is for CUDA devices. Use float32 or bf16.")
        errors = []
        # A model of several datasets has a stepper for each. Pooled ones are all alike.
        steppers = self.steppers[:1] if paired_task_of(self.card).pools_datasets else self.steppers
        for number, stepper in enumerate(steppers, 1):
            opener = InputOpener(stepper, options.start, read_options, strict)
            try:
                samples = (
                    opener.from_truth(inputs, self.label) if from_truth else opener.open(inputs)
                )
            except InputError as error:
                errors.append(error)
                continue
            if len(steppers) > 1:
                log.info(
                    f"Of the {len(steppers)} datasets of {self.label}, number {number} is the "
                    f"first that the inputs fit. Its grid is {stepper.card.grid}."
                )
            return Prediction(stepper, self.label, samples, options, strict)
        raise errors[0]

    def _plan(self, inputs: Any, keywords: Mapping[str, Any]) -> Prediction:
        read_options = ReadOptions.from_keywords(keywords)
        if read_options.region or read_options.resolution:
            raise InputError(
                f"data.{'region' if read_options.region else 'resolution'} would have no effect: "
                "inputs are cropped and regridded to the model's own grid. Leave it out."
            )
        with refusing_unused_keys(read_options):
            prediction = self.prediction(
                inputs, PredictOptions.from_keywords(keywords), read_options
            )
        if prediction.caveat:
            log.warning(prediction.caveat)
        return prediction
