"""The planets that `scripts/simulate.py` runs."""

HOURS_PER_OUTPUT = 6
OUTPUTS_PER_DAY = 24 // HOURS_PER_OUTPUT
