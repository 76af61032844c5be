"""Aurora's Perceiver encoder and decoder, which take any set of pressure levels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.channels import Channel
from climate_vit.model.card import ModelCard
from climate_vit.model.network import fourier
from climate_vit.model.network.clock import Moment
from climate_vit.model.network.layers import hidden_linear, hidden_mlp
from climate_vit.model.network.named import Named, small, uniform
from climate_vit.model.network.patches import Patches
from climate_vit.times import HOUR

LATENT_LEVELS = 3


class LevelTable(nn.Module):
    """Sorts channels into surface ones and a (level, variable) table, in which some may lack."""

    table: Tensor
    order: Tensor
    surface_columns: Tensor
    pressure_code: Tensor

    def __init__(self, channels: Sequence[Channel], code_width: int) -> None:
        super().__init__()
        flat = [n for n, channel in enumerate(channels) if channel.level is None]
        upper = {(c.level, c.variable): n for n, c in enumerate(channels) if c.level is not None}
        self.surface = [channels[n] for n in flat]
        self.levels = sorted({level for level, _ in upper})
        self.variables = sorted({variable for _, variable in upper})
        # A pair that is lacking points one past the channels, where a zero is appended.
        table = [upper.get((p, v), len(channels)) for p in self.levels for v in self.variables]
        order = np.argsort(flat + table, kind="stable")[: len(channels)]
        buffers = {"table": table, "order": order, "surface_columns": flat}
        for name, values in buffers.items():
            self.register_buffer(name, torch.as_tensor(values, dtype=torch.long), persistent=False)
        code = fourier.code(np.array(self.levels), fourier.HECTOPASCALS, code_width)
        self.register_buffer("pressure_code", code, persistent=False)


def latent_layers(card: ModelCard) -> int:
    """The surface, and three latent levels if there is an upper air to put in them."""
    has_levels = any(channel.level is not None for channel in card.prognostic)
    return 1 + LATENT_LEVELS if has_levels else 1


class Perceiver(nn.Module):
    """A few queries, the same at every patch, attend over the items of a column. Post-norm."""

    def __init__(self, width: int, heads: int, mlp_ratio: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = (hidden_linear(width, width, bias=False) for _ in range(2))
        self.key_value = hidden_linear(width, 2 * width, bias=False)
        self.gate = nn.Softmax(-1)
        self.mlp = hidden_mlp(width, int(mlp_ratio * width))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, queries: Tensor, items: Tensor) -> Tensor:
        """(query, width) and (batch, token, item, width) to (batch, token, query, width)."""
        query = self.query(queries).unflatten(-1, (self.heads, -1))
        key, value = self.key_value(items).unflatten(-1, (2, self.heads, -1)).unbind(-3)
        gates = self.gate(torch.einsum("qhd,blihd->blhqi", query, key) * key.shape[-1] ** -0.5)
        mixed = torch.einsum("blhqi,blihd->blqhd", gates, value).flatten(-2)
        latents = queries + self.attention_norm(self.out(mixed))
        result: Tensor = latents + self.mlp_norm(self.mlp(latents))
        return result


def _perceiver_heads(card: ModelCard) -> int:
    return 2 * card.architecture.heads


class LevelEmbedding(nn.Module):
    """Returns (batch, layer x token, width), the surface layer first."""

    position_code: Tensor
    scale_code: Tensor

    def __init__(self, card: ModelCard, patches: Patches) -> None:
        super().__init__()
        architecture = card.architecture
        width, shape = architecture.width, (patches.seen, architecture.history, architecture.width)
        self.columns = columns = LevelTable(card.network_inputs, width)
        self.labels = [f"{level:g} hPa" for level in columns.levels]
        pixels = patches.seen * architecture.history
        self.kernels = Named(
            [*columns.surface, *card.network_statics], lambda _: uniform(pixels, *shape)
        )
        self.surface_bias, self.surface_vector = (nn.Parameter(small(width)) for _ in range(2))
        self.surface_mlp = nn.Sequential(hidden_mlp(width, 4 * width), nn.LayerNorm(width))
        self.position, self.scale, self.lead, self.time = (_quiet_linear(width) for _ in range(4))
        codes = fourier.patch_codes(card.grid, architecture.patch_size, width)
        for name, code in zip(("position_code", "scale_code"), codes, strict=True):
            self.register_buffer(name, code, persistent=False)
        if columns.levels:
            self.upper_kernels = Named(columns.variables, lambda _: uniform(pixels, *shape))
            self.upper_bias = nn.Parameter(small(width))
            self.pressure = _quiet_linear(width)
            self.latents = nn.Parameter(small(LATENT_LEVELS, width))
            self.perceiver = Perceiver(width, _perceiver_heads(card), 4)

    def forward(self, states: Tensor, statics: Tensor, moment: Moment) -> Tensor:
        columns, width = self.columns, len(self.surface_bias)
        fixed = statics[None, ..., None].expand(len(states), -1, -1, -1, states.shape[-1])
        flat = torch.cat([states[:, :, columns.surface_columns], fixed], 2)
        surface = (self.surface_bias + self.surface_vector).expand(*states.shape[:2], -1)
        if flat.shape[2]:
            surface = surface + flat.flatten(2) @ self.kernels().flatten(0, 2)
        layers = (surface + self.surface_mlp(surface))[:, None]
        if columns.levels:
            upper = nn.functional.pad(states, (0, 0, 0, 0, 0, 1))[:, :, columns.table]
            upper = upper.unflatten(2, (len(columns.levels), -1))
            items = torch.einsum("blcvpt,vptw->blcw", upper, self.upper_kernels())
            items = items + self.upper_bias + self.pressure(columns.pressure_code)
            layers = torch.cat([layers, self.perceiver(self.latents, items).transpose(1, 2)], 1)
        start = fourier.precise(moment.time - moment.interval) / HOUR
        when = self.lead(fourier.code(moment.hours, fourier.LEAD_HOURS, width).to(states))
        when = when + self.time(fourier.code(start, fourier.CLOCK_HOURS, width).to(states))
        where = self.position(self.position_code) + self.scale(self.scale_code)
        return torch.flatten(layers + where + when[:, None, None], 1, 2)


class LevelHead(nn.Module):
    """Surface fields from the surface layer; each wanted level queries the latent ones."""

    def __init__(self, card: ModelCard, patches: Patches, _: int) -> None:
        super().__init__()
        width, owned = 2 * card.architecture.width, patches.owned
        # A diagnostic has a head of its own on the surface layer, whatever its level.
        outputs = [Channel(c.name) if c in card.diagnostics else c for c in card.head_outputs]
        self.columns = columns = LevelTable(outputs, width)
        self.layers = latent_layers(card)
        self.weights = Named(columns.surface, lambda _: small(width, owned))
        self.biases = Named(columns.surface, lambda _: torch.zeros(owned))
        if columns.levels:
            self.pressure = _quiet_linear(width)
            self.perceiver = Perceiver(width, _perceiver_heads(card), 2)
            self.upper_weights = Named(columns.variables, lambda _: small(width, owned))
            self.upper_biases = Named(columns.variables, lambda _: torch.zeros(owned))

    def forward(self, tokens: Tensor, *_: Tensor) -> Tensor:
        layers, parts = tokens.unflatten(1, (self.layers, -1)), []
        if self.columns.surface:
            parts.append(
                torch.einsum("blw,woc->bloc", layers[:, 0], self.weights(2)) + self.biases(1)
            )
        if self.columns.levels:
            queries = self.pressure(self.columns.pressure_code)
            levels = self.perceiver(queries, layers[:, 1:].transpose(1, 2))
            upper = torch.einsum("blcw,wov->blocv", levels, self.upper_weights(2))
            parts.append((upper + self.upper_biases(1)[:, None]).flatten(3))
        return torch.cat(parts, -1)[..., self.columns.order]


def _quiet_linear(width: int) -> nn.Linear:
    """Starts small, so that the codes do not drown the weather at first."""
    layer = nn.Linear(width, width)
    layer.weight, layer.bias = nn.Parameter(small(width, width)), nn.Parameter(torch.zeros(width))
    return layer
