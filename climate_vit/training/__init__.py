"""Fitting a model: samples, loss, optimiser, schedules, validation and the Lightning module."""
