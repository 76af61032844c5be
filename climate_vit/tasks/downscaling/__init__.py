"""Downscaling: fine maps from coarse ones of the same time."""

from climate_vit.tasks.downscaling.task import Downscaling

__all__ = ["Downscaling"]
