"""The options that turn raw files into a model's fields. A model stores them with its weights.

`--help` shows them, so what needs numpy is imported only where a value is parsed.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from climate_vit.errors import InputError, suggestion
from climate_vit.options.declaration import option, options_of

# The keys that are set for each variable, as in data.units.msl=hPa.
TABLES = ("rename", "units", "accumulation")
UNUSED = "unused"  # data.rename.NAME=unused leaves a variable out
SINCE_START = "start"
FOR_FORECASTS = "forecast."
GRID, EARTH = "grid", "earth"  # what winds are relative to


@dataclass(frozen=True)
class ReadOptions:
    """The `data.*` keys that say how files are read.

    `equal_months` is no key: it records that monthly or yearly data was counted in the 360-day
    calendar.
    """

    region: str | None = option(None, "read only this box: a name, or SOUTH,NORTH,WEST,EAST")
    resolution: float | None = option(None, "regrid conservatively to this spacing, in degrees")
    step: str | None = option(None, "the time between the states that are read, such as 6h")
    member: int | None = option(None, "which member to read from an ensemble of analyses")
    rename: dict[str, str] = option({}, "the channel of each variable in the files, or `unused`")
    units: dict[str, str] = option({}, "the unit of each variable, in place of what the files say")
    accumulation: dict[str, str] = option(
        {}, "the accumulation period of each variable: 6h, 1d-after, start, daily or 6h-buckets"
    )
    winds: str | None = option(
        None, "what winds are relative to, where a projected file does not say: grid or earth"
    )
    audit: bool | None = option(
        None, "false trusts data that the audit calls misplaced or in a wrong unit"
    )
    equal_months: bool | None = None

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "ReadOptions":
        """Check and normalise values as users type them."""
        known = [key.name for key in fields(cls)]
        values = {}
        for key, value in given.items():
            if key not in known:
                raise InputError(
                    f"data.{key} is not a key for reading files.{suggestion(key, known)} "
                    f"Choose from {', '.join(f'data.{name}' for name in known[:-1])}."
                )
            if value is not None:
                values[key] = _parse(key, value)
        return cls(**values)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ReadOptions":
        """Parses the keywords that are read options, and ignores the others."""
        return cls.parse({name: keywords.get(name) for name in options_of(cls)})

    def updated(self, other: "ReadOptions") -> "ReadOptions":
        """These options, overridden by those that `other` sets."""
        made = {key: value for key, value in asdict(other).items() if value not in (None, {})}
        tables = {name: getattr(self, name) | getattr(other, name) for name in TABLES}
        return ReadOptions(**asdict(self) | made | tables)

    def for_forecasts(self) -> "ReadOptions":
        """The part that concerns forecast files, where they are read beside the data."""
        accumulation = {
            name.removeprefix(FOR_FORECASTS): value
            for name, value in self.accumulation.items()
            if name.startswith(FOR_FORECASTS)
        }
        return ReadOptions(
            rename=self.rename,
            units=self.units,
            accumulation=accumulation,
            winds=self.winds,
            audit=self.audit,
        )

    def to_store(self) -> "ReadOptions":
        """The options that a model or forecast keeps. `audit` holds for one set of files only."""
        return replace(self, audit=None)

    @property
    def is_audited(self) -> bool:
        return self.audit is not False

    @property
    def step_seconds(self) -> int | None:
        from climate_vit.times import parse_duration

        return parse_duration(self.step, "data.step") if self.step else None


def parse_accumulation(text: str, key: str) -> tuple[int, bool]:
    """The seconds in `6h`, `6h-buckets` or `daily`, and whether sums begin anew that often."""
    from climate_vit.times import DAY, parse_duration

    if text == "daily":
        return DAY, True
    length = text.removesuffix("-buckets") if "-buckets" in text else text.removesuffix("-after")
    try:
        return parse_duration(length, key), text.endswith("-buckets")
    except InputError:
        raise InputError(
            f"{key}: '{text}' is not an accumulation period. Give a length such as 6h, or "
            "1d-after if each sum is labelled with its beginning. For running sums, give start "
            "(since the forecast's start), daily (reset after 00 UTC) or 6h-buckets (reset "
            "every 6 h)."
        ) from None


def _parse(key: str, value: Any) -> Any:
    from climate_vit.grid import parse_region
    from climate_vit.times import format_duration, parse_duration

    if key == "audit" and str(value).lower() not in ("true", "false"):
        raise InputError(f"data.audit: '{value}' is neither true nor false.")
    if key in ("audit", "equal_months"):
        return str(value).lower() == "true"
    if key == "winds":
        if value not in (GRID, EARTH):
            raise InputError(
                f"data.winds: '{value}' is neither {GRID} (along the grid's axes) nor {EARTH} "
                "(eastward and northward)."
            )
        return value
    if key == "region":
        text = value if isinstance(value, str) else str(value).replace("'", "")
        return parse_region(text, "data.region").name
    if key == "step":
        return format_duration(parse_duration(value, "data.step"))
    if key in TABLES:
        if not isinstance(value, Mapping):
            raise InputError(f"data.{key} is set per variable, as in data.{key}.NAME=VALUE.")
        table = {str(name): str(entry) for name, entry in value.items()}
        for name, entry in table.items():
            if key == "accumulation" and entry != SINCE_START:
                parse_accumulation(entry, f"data.{key}.{name}")
        return table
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
