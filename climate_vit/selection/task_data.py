"""What a task reads. A `Task` inherits these questions, which can be asked without torch."""

from typing import ClassVar, NamedTuple

from climate_vit.channels import Channel
from climate_vit.errors import InputError, listing


class Roles(NamedTuple):
    """A model's channels by role. `outputs` are the prognostic ones and the `diagnostics`."""

    outputs: tuple[Channel, ...]
    diagnostics: tuple[Channel, ...]
    forcings: tuple[Channel, ...]


class TaskData:
    """By default, a task reads one dataset, whose channels have the roles that the keys name.

    name: its value of `train.objective`, which the model file stores
    keys: those that it reads, of the configuration keys that some tasks do not
    """

    name: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def roles(cls, asked: Roles) -> Roles:
        """The channels to read and to predict, from those that the `data.*` keys name."""
        return asked


class ForecastData(TaskData):
    name = "forecast"
    keys = ("train.shift", "train.val_steps")

    @classmethod
    def roles(cls, asked: Roles) -> Roles:
        if asked.outputs == asked.diagnostics:
            raise InputError(
                f"No channel is prognostic: {listing([*asked.diagnostics, *asked.forcings])} are "
                "all named in data.diagnostics or data.forcings. A model needs one that it both "
                "reads and forecasts."
            )
        return asked


class MaskedData(TaskData):
    name = "masked"
    keys = ("train.mask_share",)

    @classmethod
    def roles(cls, asked: Roles) -> Roles:
        if asked.diagnostics:
            raise InputError(
                "train.objective=masked reconstructs inputs, which "
                f"{listing(asked.diagnostics)} is not. Leave data.diagnostics out."
            )
        if not asked.outputs:
            raise InputError("No channel is left to reconstruct. Take one out of data.forcings.")
        return asked
