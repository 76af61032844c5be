"""From a published ClimaX or Stormer checkpoint to a model file."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.statics import read_statics
from climate_vit.data.conventions.naming import channel_named, describe
from climate_vit.data.conventions.spellings import GRAVITY, Kind
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.network.named import key_of
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import save_model
from climate_vit.model.weights.published import Checkpoint
from climate_vit.outputs import MODEL_FILE, claimed, require_vacant
from climate_vit.reading import Reading
from climate_vit.resources import CONF
from climate_vit.times import HOUR, Calendar, parse_duration
from climate_vit.workflows.configuration import compose_config

_LATITUDE = Channel("latitude_map", units="degrees_north")
_LATITUDE_NAMES = ("lattitude", "latitude")  # ClimaX spells it with two t
_CLIMAX_LONGEST_LEAD = 162 * HOUR
_CLIMAX_CAVEAT = (
    "The published ClimaX weights were pre-trained on CMIP6 only. They need fine-tuning (init=) "
    "before they forecast ERA5."
)


@dataclass
class Preset:
    """What a checkpoint does not hold. A field is a name, or `{variable: [levels]}`."""

    fields: list[Any] = MISSING
    rows: int = MISSING
    columns: int = MISSING
    heads: int = 16
    step: str = "6h"
    periods: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        groups = [
            [f"{name}_{level}" for name, levels in entry.items() for level in levels]
            if isinstance(entry, dict)
            else [str(entry)]
            for entry in self.fields
        ]
        return [name for group in groups for name in group]

    @property
    def grid(self) -> Grid:
        """WeatherBench's: from longitude 0, with rows at the poles only if their count is odd."""
        edge = 90 if self.rows % 2 else 90 - 90 / self.rows
        longitude = np.arange(self.columns) * 360 / self.columns
        return Grid.ordered(np.linspace(-edge, edge, self.rows), longitude)[0]


def import_checkpoint(
    path: Path,
    preset_name: str,
    statistics: Path,
    statics: Sequence[str],
    out: Path,
    overwrite: bool,
) -> Path:
    target = out if out.suffix == ".safetensors" else out / MODEL_FILE
    require_vacant(target, overwrite, lambda _: False)
    if target.resolve() == path.resolve():
        raise InputError(f"--out {out} is the checkpoint itself. Choose another name.")
    preset, checkpoint = _preset(preset_name), Checkpoint(path)
    fields = {name: _channel(name) for name in preset.names}
    rows, columns = (-(-size // checkpoint.patch_size) for size in (preset.rows, preset.columns))
    if (len(fields), rows * columns) != (checkpoint.fields, checkpoint.tokens):
        raise InputError(
            f"{path} has {checkpoint.fields} fields and {checkpoint.tokens} patches, but --preset "
            f"{preset_name} gives {len(fields)} and {rows * columns}. Choose the matching preset."
        )
    fixed = {name: channel for name, channel in fields.items() if _is_static(channel)}
    varying = sorted(fields.keys() - fixed.keys(), key=lambda name: fields[name].order)
    step = parse_duration(preset.step, "The preset's step")
    card = ModelCard(
        _architecture(checkpoint, preset, step),
        preset.grid,
        tuple(fields[name] for name in varying),
        tuple(fixed.values()),
        step,
        periods={name: Calendar().period(text, name).text for name, text in preset.periods.items()},
        caveat=_CLIMAX_CAVEAT if checkpoint.kind == "climax" else "",
    )
    stepper = Stepper(card, _statistics(card, varying, list(fixed), statistics, statics))
    _load(stepper, checkpoint.renamed(list(fields.values()), rows), path)
    with claimed(target):
        require_vacant(target, overwrite, lambda _: False)
        save_model([stepper], target)
    if card.caveat:
        log.warning(card.caveat)
    return target


def _preset(name: str) -> Preset:
    shipped = {path.stem: path for path in sorted((CONF / "import").glob("*.yaml"))}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"--preset {name} is no file, and none of {listing(shipped)}.")
    try:
        preset = OmegaConf.to_object(
            OmegaConf.merge(OmegaConf.structured(Preset), OmegaConf.load(path))
        )
        assert isinstance(preset, Preset)
        if not (preset.names and 0 < preset.rows < 4000 and 2 < preset.columns < 8000):
            raise ValueError("it needs fields, and the rows and columns of a global grid")
    except (OmegaConfBaseException, YAMLError, ValueError, TypeError, OSError) as error:
        raise InputError(
            f"--preset {name} cannot be used: {' '.join(str(error).split())}"
        ) from error
    return preset


def _channel(name: str) -> Channel:
    return _LATITUDE if name in _LATITUDE_NAMES else channel_named(name)


def _is_static(channel: Channel) -> bool:
    known = describe(channel.variable)
    return channel == _LATITUDE or bool(known and known.kind is Kind.STATIC)


def _architecture(checkpoint: Checkpoint, preset: Preset, step: int) -> Architecture:
    keys = compose_config([f"model={checkpoint.kind}_published"])["model"]
    sizes = {name: getattr(checkpoint, name) for name in ("width", "depth", "patch_size")}
    horizon = max(_CLIMAX_LONGEST_LEAD // step, 1) if checkpoint.kind == "climax" else 1
    given = {key: value for key, value in keys.items() if value is not None}
    return Architecture.of(given | sizes | {"heads": preset.heads, "horizon": horizon})


def _statistic(folder: Path, file: str, names: Sequence[str]) -> torch.Tensor:
    try:
        with np.load(folder / file) as stored:
            if lacking := [name for name in names if name not in stored]:
                raise InputError(f"{folder / file} lacks {listing(lacking)}. Check the preset.")
            # Their orography is in metres, and ours is geopotential.
            values = [
                stored[name].item() * (GRAVITY if name == "orography" else 1) for name in names
            ]
    except InputError:
        raise
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {folder / file}. --statistics is the folder with the project's own "
            "normalize_*.npz files."
        ) from error
    if not np.isfinite(values).all() or ("std" in file and min(values, default=1) <= 0):
        raise InputError(f"{folder / file} has a value that is not finite, or a deviation of zero.")
    return torch.tensor(values)


def _statistics(
    card: ModelCard, varying: list[str], fixed: list[str], folder: Path, paths: Sequence[str]
) -> Statistics:
    mean, std = (_statistic(folder, f"normalize_{n}.npz", varying + fixed) for n in ("mean", "std"))
    count, changes = len(varying), [std[: len(varying)]]
    if not card.architecture.predicts_state:
        hours = [stride * card.step // HOUR for stride in card.architecture.intervals]
        changes = [_statistic(folder, f"normalize_diff_std_{n}.npz", varying) for n in hours]
    maps = {_LATITUDE: np.broadcast_to(card.grid.latitude[:, None], card.grid.shape)}
    if paths:
        maps |= zip(*read_statics(open_catalogue(paths, Reading()), card.grid), strict=True)
    if lacking := [channel for channel in card.statics if channel not in maps]:
        raise InputError(
            f"The checkpoint takes the static fields {listing(lacking)}. Give a file with them, "
            "such as WeatherBench's constants, as --statics FILE."
        )
    statics = np.reshape([maps[channel] for channel in card.statics], (-1, *card.grid.shape))
    return Statistics(
        mean[:count, None, None].expand(-1, *card.grid.shape),
        std[:count],
        torch.stack(changes),
        torch.tensor(statics),
        torch.stack([mean[count:], std[count:]]),
    )


def _load(stepper: Stepper, weights: dict[str, torch.Tensor], path: Path) -> None:
    outputs = [
        f"head.outputs.{g}.{key_of(c)}" for g in ("weights", "biases") for c in stepper.card.statics
    ]
    for name in ("embedding.to_key.bias", *outputs):
        weights.pop(name, None)
    own = stepper.network.state_dict()
    shapes = [{(name, tensor.shape) for name, tensor in each.items()} for each in (own, weights)]
    if misfits := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        raise InputError(
            f"{path} is of another architecture than the published one: {listing(misfits, 4)} do "
            "not fit."
        )
    stepper.network.load_state_dict(weights)
    left_out = "the key bias of the aggregation"
    if outputs:
        left_out += ", and the outputs for static fields"
    count = sum(map(torch.numel, weights.values()))
    log.info(f"Imported {count:,} weights. Left out, as they affect no forecast: {left_out}.")
