"""The data that each task learns from. Nothing here needs torch."""

from climate_vit.selection.downscaling import DownscalingData
from climate_vit.selection.hourly import HourlyData
from climate_vit.selection.projection import ProjectionData
from climate_vit.selection.task_data import ForecastData, MaskedData, TaskData

# By the task's name. One that is not listed reads what `TaskData` does.
TASK_DATA: dict[str, type[TaskData]] = {
    each.name: each
    for each in (ForecastData, MaskedData, DownscalingData, HourlyData, ProjectionData)
}
