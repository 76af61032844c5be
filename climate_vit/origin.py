"""What must be said wherever a number appears."""

from collections.abc import Mapping
from typing import Any, NamedTuple

FUTURE_ATTRIBUTE = "uses_future_information"


class Origin(NamedTuple):
    """Whether numbers come from simulated data, and from reanalysis later than their start."""

    simulated: bool = False
    future: bool = False

    @classmethod
    def of(cls, attrs: Mapping[Any, Any]) -> "Origin":
        return cls(attrs.get("simulated") == "true", attrs.get(FUTURE_ATTRIBUTE) == "true")

    @property
    def note(self) -> str:
        notes = ("simulated data", "uses future information")
        return "; ".join(note for note, holds in zip(notes, self, strict=True) if holds)

    def titled(self, text: str) -> str:
        return f"{text} ({self.note})" if self.note else text
