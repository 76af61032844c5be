"""What a task says about scoring its predictions. A file of them keeps this too."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ScoringRules:
    """How predictions that are no rollout are judged.

    baselines: those that the model holds, the strongest last
    input_step, input_offset: the times `offset + n * step` were inputs, and are never scored
    climate_years: if not 0, they are scored as a climate, by default on this many last years
    """

    baselines: tuple[str, ...] = ()
    input_step: int = 0
    input_offset: int = 0
    climate_years: int = 0

    def step_starts(self, times: np.ndarray) -> np.ndarray:
        """The last input at or before each time; without an `input_step`, the time itself."""
        return np.asarray(times - (times - self.input_offset) % (self.input_step or 1))

    def are_inputs(self, times: np.ndarray) -> np.ndarray:
        return np.asarray((self.step_starts(times) == times) & bool(self.input_step))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ScoringRules":
        numbers = {name: int(value) for name, value in stored.items() if name != "baselines"}
        return cls(tuple(map(str, stored.get("baselines", ()))), **numbers)
