"""Maps of where a model looks from one place."""

import numpy as np
import xarray as xr

from climate_vit.charts.attention_maps import save_attention_pictures, save_gate_picture
from climate_vit.charts.figures import styled
from climate_vit.console import log
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import InputError
from climate_vit.forecast.forecaster import Forecaster
from climate_vit.forecast.plan import BoundModel
from climate_vit.grid import Grid
from climate_vit.migrations import FORMAT_VERSIONS
from climate_vit.model.network.attention_maps import attention_maps
from climate_vit.model.network.transformer import Transformer
from climate_vit.options import FLAG
from climate_vit.options.products import AttentionOptions
from climate_vit.options.rollout import RolloutOptions
from climate_vit.origin import Origin
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.outputs.destination import Destination
from climate_vit.privacy import without_folders
from climate_vit.read_options import ReadOptions


def map_attention(
    model: Forecaster, data: Data, options: AttentionOptions, read_options: ReadOptions
) -> None:
    """Draws the attention of the first step, and writes its numbers to `attention.nc`."""
    folder = Destination(options.out, "attention", options.overwrite, [model, data])
    if plugin := model.stepper.card.architecture.network:
        raise InputError(
            f"Attention maps are for the built-in transformers, and {model.label} is the plug-in "
            f"'{plugin}'. `Forecaster.differentiable` gives gradient maps of any model."
        )
    members = 1 if model.is_ensemble else None
    running = RolloutOptions(start=options.start, members=members, stand_ins=options.stand_ins)
    with refusing_unused_keys(read_options):
        bound = BoundModel(model.steppers, model.label, data, running, read_options)
    stepper, grid = bound.stepper, bound.card.grid
    row, column = _nearest_cell(grid, options.at)
    rollout = bound.forecast(bound.starts()[:1], np.array([bound.card.step]))
    if rollout.caveat:
        log.warning(rollout.caveat)
    history, _ = rollout.start_states.read(rollout.starts)
    assert isinstance(stepper.network, Transformer)
    found = attention_maps(
        stepper.network,
        lambda: next(rollout.tensors(history, rollout.starts, rollout.leads)),
        row * grid.shape[1] + column,
    )
    layers = [layer.cpu().numpy().reshape(-1, *grid.shape) for layer in found.layers]
    rolled_up = found.rolled_up.cpu().numpy().reshape(grid.shape)
    latitude, longitude = grid.place_of(row, column)
    place = float(latitude), float(longitude)
    when = rollout.calendar.format(rollout.starts[0])
    title = f"Attention from {place[0]:g}, {place[1]:g} at {when}"
    with folder.staged_folder() as stage, styled():
        save_attention_pictures(
            stage, grid, layers, rolled_up, place, title, Origin(rollout.simulated)
        )
        maps = _as_dataset(grid, layers, rolled_up).assign_attrs({"title": title})
        if rollout.caveat:
            maps.attrs["climate_vit_caveat"] = without_folders(rollout.caveat)
        if found.gates is not None:
            gates = found.gates.cpu().numpy()
            save_gate_picture(stage, gates, found.labels, title, Origin(rollout.simulated))
            maps["input_weights"] = xr.DataArray(
                gates, {"input": found.labels}, ("input_head", "input")
            )
        (stage / "attention.nc").write_bytes(maps.to_netcdf(engine="netcdf4"))


def _nearest_cell(grid: Grid, at: str) -> tuple[int, int]:
    try:
        latitude, longitude = map(float, at.split(","))
    except ValueError:
        raise InputError(f"{FLAG.at} {at} is not LAT,LON in degrees, as in 51.5,-0.1.") from None
    if (cell := grid.nearest_cell(latitude, longitude)) is None:
        raise InputError(f"{FLAG.at} {at} lies outside the model's grid, {grid}.")
    return cell


def _as_dataset(grid: Grid, layers: list[np.ndarray], rolled_up: np.ndarray) -> xr.Dataset:
    """Layers with fewer heads than others are padded with NaN."""
    padded = np.full((len(layers), max(map(len, layers)), *grid.shape), np.nan, dtype=np.float32)
    for target, heads in zip(padded, layers, strict=True):
        target[: len(heads)] = heads
    dims = ("layer", "head", *grid.dims)
    counts = {dim: np.arange(size) + 1 for dim, size in zip(dims[:2], padded.shape, strict=False)}
    return xr.Dataset(
        {
            "attention": (dims, padded, grid.map_attributes),
            "rollup": (dims[2:], rolled_up, grid.map_attributes),
        },
        counts | grid.coordinates(),
        {FORMAT_ATTRIBUTE: FORMAT_VERSIONS["attention"]},
    )
