"""The planets that `scripts/simulate.py` runs."""
