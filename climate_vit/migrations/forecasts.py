"""Migrations of a stored forecast."""

import re

# Release 2 filled the row that Aurora does not forecast. Its models and forecasts say so in their
# caveat.
REPEATED_ROW = re.compile(
    r" ?The row at latitude (-?\d+(?:\.\d+)?) repeats its neighbour: Aurora leaves out one row "
    r"over a multiple of \d+\."
)


def latitude_to_mask(caveat: str) -> float | None:
    """The latitude of a row that holds values but no forecast, if the file has such a row."""
    match = REPEATED_ROW.search(caveat)
    return float(match[1]) if match else None


def marks_of_our_writer(version: object) -> set[str]:
    """The entries of a forecast's global `coordinates` of which our writer gives at least one."""
    return {"valid_time", "forecast_reference_time"} if str(version) == "1" else {"time"}
