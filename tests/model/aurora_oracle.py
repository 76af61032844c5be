"""The package microsoft-aurora with random weights, as checkpoints and as the truth for ours."""

from datetime import UTC

import numpy as np
import pandas as pd
import torch
import xarray as xr
import yaml
from aurora import Aurora, Batch, Metadata, rollout
from aurora.normalisation import locations, scales

LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
SURFACE = {"2t": "t2m", "10u": "u10", "10v": "v10", "msl": "msl"}
STATICS = {"lsm": "land_sea_mask", "z": "geopotential_at_surface", "slt": "soil_type"}


def random_aurora(width=16, heads=1, depths=(2, 2, 2), seed=0, **options):
    """Fresh modulations and LoRA factors are zero, so every weight is drawn anew."""
    model = Aurora(
        embed_dim=width,
        num_heads=2 * heads,
        encoder_depths=depths,
        decoder_depths=depths[::-1],
        encoder_num_heads=(heads, 2 * heads, 4 * heads),
        decoder_num_heads=(4 * heads, 2 * heads, heads),
        **{"use_lora": False} | options,
    )
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in model.parameters():
            size = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.3
            weight.copy_(size * torch.randn(weight.shape, generator=generator))
    return model.eval()


def write_checkpoint(model, folder, rows, columns):
    """The checkpoint, and a preset that fits it."""
    stages = model.backbone.encoder_layers
    attention = stages[0].blocks[0].attn
    keys = {
        "width": attention.dim,
        "heads": attention.num_heads,
        "patch_size": model.patch_size,
        "stage_depths": [stage.depth for stage in stages],
        "adapter_steps": attention.lora_qkv.max_steps if model.use_lora else 0,
    }
    step = f"{model.timestep.total_seconds() / 3600:g}h"
    preset = {"aurora": keys, "rows": rows, "columns": columns, "step": step}
    preset["periods"] = {"train": "1979/2020"}
    torch.save(model.state_dict(), folder / "aurora.ckpt")
    (folder / "preset.yaml").write_text(yaml.safe_dump(preset))
    return folder / "aurora.ckpt", folder / "preset.yaml"


def write_tiny_aurora(folder, rows, columns):
    return write_checkpoint(random_aurora(), folder, rows, columns)


def analyses(latitude, longitude, times=2, step="6h"):
    """Noise round Aurora's means, with its static fields. Latitudes descend, as it wants them."""
    random, shape = np.random.default_rng(0), (len(latitude), len(longitude))
    time = pd.date_range("2023-03-04T12", periods=times, freq=step)
    level = ("level", list(LEVELS), {"units": "hPa"})
    data = xr.Dataset(coords={"time": time, "level": level})
    data = data.assign_coords(latitude=latitude, longitude=longitude)

    def noise(name):
        values = locations[name] + scales[name] * random.uniform(-0.6, 0.6, (times, *shape))
        return values.astype("f4")

    for theirs, name in SURFACE.items():
        data[name] = ("time", "latitude", "longitude"), noise(theirs)
    for name in "zuvtq":
        maps = np.stack([noise(f"{name}_{level}") for level in LEVELS], 1)
        data[name] = ("time", "level", "latitude", "longitude"), maps
    for name, most in zip(STATICS.values(), (1, 30_000, 7), strict=True):
        data[name] = ("latitude", "longitude"), random.uniform(0, most, shape).astype("f4")
    data.geopotential_at_surface.attrs["units"] = data.z.attrs["units"] = "m**2 s**-2"
    return data


def batch_of(data):
    """From the first two times."""
    first = data.isel(time=[0, 1])

    def tensor(name):
        return torch.tensor(first[name].values)

    start = pd.Timestamp(first.time.values[1]).to_pydatetime().replace(tzinfo=UTC)
    return Batch(
        surf_vars={theirs: tensor(name)[None] for theirs, name in SURFACE.items()},
        static_vars={theirs: tensor(name) for theirs, name in STATICS.items()},
        atmos_vars={name: tensor(name)[None] for name in "zuvtq"},
        metadata=Metadata(tensor("latitude"), tensor("longitude"), (start,), LEVELS),
    )


@torch.inference_mode()
def original_forecast(model, data, steps):
    """By our names: (step, [level,] latitude, longitude)."""
    states = list(rollout(model, batch_of(data), steps))
    found = {name: [s.surf_vars[theirs][0, 0] for s in states] for theirs, name in SURFACE.items()}
    found |= {name: [s.atmos_vars[name][0, 0] for s in states] for name in "zuvtq"}
    return {name: np.stack(maps) for name, maps in found.items()}
