"""Hourly output: the times within a step, from the states at its two ends."""

from climate_vit.tasks.hourly.task import HourlyOutput

__all__ = ["HourlyOutput"]
