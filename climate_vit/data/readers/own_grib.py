"""The GRIB that climate-vit wrote, given back as the channels and attributes that it came from."""

import json
import sys
from dataclasses import dataclass, field
from typing import BinaryIO, Self

from cfgrib.dataset import Dataset

from climate_vit.outputs.grib_provenance import provenance_at

_CAVEAT = "climate_vit_caveat"


@dataclass(frozen=True)
class Provenance:
    """A message's local section. Those of one variable of one forecast are equal.

    text: its attributes as JSON, without the `caveat`, which may grow from message to message
    """

    text: str
    caveat: str = field(compare=False)

    @classmethod
    def at(cls, file: BinaryIO, offset: int) -> Self | None:
        attributes = provenance_at(file, offset)
        caveat = sys.intern(str(attributes.pop(_CAVEAT, "")))
        return cls(sys.intern(json.dumps(attributes)), caveat) if attributes else None

    def describe(self, dataset: Dataset) -> None:
        """Gives cfgrib's dataset of one variable its attributes, name and units.

        ecCodes has other names for means, and the WMO other units for rain and cloud.
        """
        attributes = json.loads(self.text)
        written = attributes.pop("variable")
        dataset.attributes |= attributes | ({_CAVEAT: self.caveat} if self.caveat else {})
        (name,) = (n for n, each in dataset.variables.items() if "GRIB_paramId" in each.attributes)
        # Another program may have changed the parameter since.
        if written.pop("paramId") == dataset.variables[name].attributes["GRIB_paramId"]:
            variable = dataset.variables[written.pop("name")] = dataset.variables.pop(name)
            variable.attributes |= written
