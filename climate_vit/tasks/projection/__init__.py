"""Climate projection: yearly or monthly maps from a scenario's forcings."""

from climate_vit.tasks.projection.task import Projection

__all__ = ["Projection"]
