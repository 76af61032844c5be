"""The choices that turn raw files into a model's fields. A model stores them with its weights."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from climate_vit.errors import InputError, suggestion
from climate_vit.regions import parse_region
from climate_vit.times import format_duration, parse_duration

# The keys that are set for each variable, as in data.units.msl=hPa.
TABLES = ("rename", "units")


@dataclass(frozen=True)
class Reading:
    """Each field is the `data.*` key of its name."""

    region: str | None = None
    resolution: float | None = None
    step: str | None = None
    member: int | None = None
    rename: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Reading":
        """Check and normalise values as users type them."""
        known = [key.name for key in fields(cls)]
        values = {}
        for key, value in given.items():
            if key not in known:
                raise InputError(
                    f"data.{key} is not a key for reading files.{suggestion(key, known)} "
                    f"Choose from {', '.join(f'data.{name}' for name in known)}."
                )
            if value is not None:
                values[key] = _parse(key, value)
        return cls(**values)

    def updated(self, other: "Reading") -> "Reading":
        """These choices, with those that `other` makes in their place."""
        made = {key: value for key, value in asdict(other).items() if value not in (None, {})}
        tables: dict[str, Any] = {
            "rename": self.rename | other.rename,
            "units": self.units | other.units,
        }
        return Reading(**asdict(self) | made | tables)

    @property
    def step_seconds(self) -> int | None:
        return parse_duration(self.step, "data.step") if self.step else None


def _parse(key: str, value: Any) -> Any:
    if key == "region":
        text = value if isinstance(value, str) else str(value).replace("'", "")
        return parse_region(text, "data.region").name
    if key == "step":
        return format_duration(parse_duration(value, "data.step"))
    if key in TABLES:
        if not isinstance(value, dict):
            raise InputError(f"data.{key} is set per variable, as in data.{key}.NAME=VALUE.")
        return {str(name): str(entry) for name, entry in value.items()}
    if key == "member":
        if not str(value).isdecimal():
            raise InputError(f"data.member: '{value}' is not a member's number, such as 0.")
        return int(value)
    try:
        degrees = float(str(value).removesuffix("deg").removesuffix("°"))
    except ValueError:
        degrees = 0.0
    if not 0.01 <= degrees <= 90:
        raise InputError(
            f"data.resolution: '{value}' is not a spacing in degrees from 0.01 to 90, such as 1.5."
        )
    return degrees
