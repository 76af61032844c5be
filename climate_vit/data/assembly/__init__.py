"""Assembling fields into a record: chosen channels on one grid and one time axis."""
