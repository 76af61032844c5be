"""Climate projection: yearly or monthly maps from a scenario's forcings."""

from climate_vit.tasks.projection.task import ClimateProjection

__all__ = ["ClimateProjection"]
