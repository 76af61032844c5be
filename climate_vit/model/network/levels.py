"""Aurora's Perceiver encoder and decoder, which take any set of pressure levels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.channels import Channel
from climate_vit.model.card import ModelCard
from climate_vit.model.network import fourier
from climate_vit.model.network.chunks import in_chunks
from climate_vit.model.network.clock import StepContext
from climate_vit.model.network.heads import Head
from climate_vit.model.network.layers import hidden_linear, hidden_mlp
from climate_vit.model.network.named import NamedParameters, truncated_normal, uniform
from climate_vit.model.network.patches import Patches
from climate_vit.times import HOUR

LATENT_LEVELS = 3


class LevelTable(nn.Module):
    """The channels as surface fields and a (level, variable) table, which may have gaps."""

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
        # An absent pair points one past the channels, where a zero is appended.
        table = [upper.get((p, v), len(channels)) for p in self.levels for v in self.variables]
        order = np.argsort(flat + table, kind="stable")[: len(channels)]
        buffers = {"table": table, "order": order, "surface_columns": flat}
        for name, values in buffers.items():
            self.register_buffer(name, torch.as_tensor(values, dtype=torch.long), persistent=False)
        code = fourier.code(np.array(self.levels), fourier.HECTOPASCALS, code_width)
        self.register_buffer("pressure_code", code, persistent=False)


def latent_layers(card: ModelCard) -> int:
    """The number of layers of tokens: the surface, and three more if there is upper air."""
    has_levels = any(channel.level is not None for channel in card.network_inputs)
    return 1 + LATENT_LEVELS if has_levels else 1


class Perceiver(nn.Module):
    """A Perceiver layer (Jaegle et al. 2021): constant queries attend over a column's items.

    Keys are never made: constant queries fold into the matrix that would make them.
    """

    def __init__(self, width: int, heads: int, mlp_ratio: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = (hidden_linear(width, width, bias=False) for _ in range(2))
        self.key_value = hidden_linear(width, 2 * width, bias=False)
        self.gate = nn.Softmax(-1)
        self.mlp = hidden_mlp(width, int(mlp_ratio * width))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def projection(self, queries: Tensor) -> Tensor:
        """(width, width + head x query): from an item to its value, and then its logits."""
        to_key, to_value = self.key_value.weight.chunk(2)
        query = self.query(queries).unflatten(-1, (self.heads, -1))
        to_logits = torch.einsum("qhd,hdw->hqw", query, to_key.unflatten(0, (self.heads, -1)))
        return torch.cat([to_value, to_logits.flatten(0, 1) * query.shape[-1] ** -0.5]).T

    def forward(self, queries: Tensor, projected: Tensor) -> Tensor:
        """(query, width) and (batch, token, item, projection) to (..., query, width)."""
        width = queries.shape[-1]
        values, logits = (
            part.unflatten(-1, (self.heads, -1)) for part in projected.tensor_split([width], -1)
        )
        gates = self.gate(logits.permute(0, 1, 3, 4, 2))
        if self.training or len(queries) <= projected.shape[2]:
            attended = self.out(torch.einsum("blhqi,blihd->blqhd", gates, values).flatten(-2))
        else:
            # With fewer items than queries it is quicker to project first, and holds more.
            by_head = self.out.weight.unflatten(1, (self.heads, -1))
            outputs = torch.einsum("blihd,whd->blhiw", values, by_head)
            attended = torch.einsum("blhqi,blhiw->blqw", gates, outputs)
        latents = queries + self.attention_norm(attended)
        return latents + self.mlp_norm(self.mlp(latents))


def _perceiver_heads(card: ModelCard) -> int:
    return 2 * card.architecture.heads


class LevelEmbedding(nn.Module):
    """Aurora's encoder. It returns (batch, layer x token, width), the surface layer first."""

    position_code: Tensor
    scale_code: Tensor

    def __init__(self, card: ModelCard, patches: Patches) -> None:
        super().__init__()
        architecture = card.architecture
        width, shape = architecture.width, (patches.seen, architecture.history, architecture.width)
        self.columns = columns = LevelTable(card.network_inputs, width)
        self.labels = [f"{level:g} hPa" for level in columns.levels]
        pixels = patches.seen * architecture.history
        self.kernels = NamedParameters(
            [*columns.surface, *card.network_statics], lambda _: uniform(pixels, *shape)
        )
        self.surface_bias, self.surface_vector = (
            nn.Parameter(truncated_normal(width)) for _ in range(2)
        )
        self.surface_mlp = nn.Sequential(hidden_mlp(width, 4 * width), nn.LayerNorm(width))
        self.position, self.scale, self.lead, self.time = (
            _code_projection(width) for _ in range(4)
        )
        is_published = architecture.codes == "published"
        patch_codes = fourier.published_patch_codes if is_published else fourier.patch_codes
        codes = patch_codes(card.grid, patches.rows, width)
        for name, code in zip(("position_code", "scale_code"), codes, strict=True):
            self.register_buffer(name, code, persistent=False)
        if columns.levels:
            self.upper_kernels = NamedParameters(
                columns.variables, lambda _: uniform(pixels, *shape)
            )
            self.upper_bias = nn.Parameter(truncated_normal(width))
            self.pressure = _code_projection(width)
            self.latents = nn.Parameter(truncated_normal(LATENT_LEVELS, width))
            self.perceiver = Perceiver(width, _perceiver_heads(card), 4)

    def forward(self, states: Tensor, statics: Tensor, step: StepContext) -> Tensor:
        columns, width = self.columns, len(self.surface_bias)
        start = fourier.precise(step.time - step.interval) / HOUR
        when = self.lead(fourier.code(step.hours, fourier.LEAD_HOURS, width).to(states))
        when = when + self.time(fourier.code(start, fourier.CLOCK_HOURS, width).to(states))
        folded = self._folded() if columns.levels else None

        def embed(states: Tensor, statics: Tensor, position: Tensor, scale: Tensor) -> Tensor:
            layers = self._surface(states, statics)[:, :, None]
            if folded:
                layers = torch.cat([layers, self._upper_air(states, *folded)], 2)
            where = self.position(position) + self.scale(scale)
            return layers + where[:, :, None] + when[:, None, None]

        by_token = statics[None], self.position_code[None], self.scale_code[None]
        vectors = max(len(columns.levels) // 4, 1)
        layers = in_chunks(embed, states, *by_token, vectors=vectors, training=self.training)
        return layers.transpose(1, 2).flatten(1, 2)

    def _surface(self, states: Tensor, statics: Tensor) -> Tensor:
        fixed = statics[..., None].expand(len(states), -1, -1, -1, states.shape[-1])
        flat = torch.cat([states[:, :, self.columns.surface_columns], fixed], 2)
        surface = (self.surface_bias + self.surface_vector).expand(*states.shape[:2], -1)
        if flat.shape[2]:
            surface = surface + flat.flatten(2) @ self.kernels().flatten(0, 2)
        return surface + self.surface_mlp(surface)

    def _folded(self) -> tuple[Tensor, Tensor]:
        """The kernel, and each level's bias, that give an item's projection from its cells."""
        projection = self.perceiver.projection(self.latents)
        biases = self.upper_bias + self.pressure(self.columns.pressure_code)
        return self.upper_kernels().flatten(0, 2) @ projection, biases @ projection

    def _upper_air(self, states: Tensor, kernel: Tensor, biases: Tensor) -> Tensor:
        upper = nn.functional.pad(states, (0, 0, 0, 0, 0, 1))[:, :, self.columns.table]
        by_level = upper.unflatten(2, (len(self.columns.levels), -1)).flatten(3)
        return self.perceiver(self.latents, by_level @ kernel + biases)


class LevelHead(Head):
    """Aurora's decoder: surface fields from the surface layer, and a query for each level."""

    def __init__(self, card: ModelCard, patches: Patches, _: int) -> None:
        super().__init__()
        width, owned = 2 * card.architecture.width, patches.owned
        # A diagnostic has a head of its own on the surface layer, whatever its level.
        outputs = [Channel(c.name) if c in card.diagnostics else c for c in card.head_outputs]
        self.columns = columns = LevelTable(outputs, width)
        self.layers = latent_layers(card)
        initial = torch.zeros if card.starts_at_zero else truncated_normal
        self.weights = NamedParameters(columns.surface, lambda _: initial(width, owned))
        self.biases = NamedParameters(columns.surface, lambda _: torch.zeros(owned))
        if columns.levels:
            self.pressure = _code_projection(width)
            self.perceiver = Perceiver(width, _perceiver_heads(card), 2)
            self.upper_weights = NamedParameters(
                columns.variables, lambda _: truncated_normal(width, owned)
            )
            self.upper_biases = NamedParameters(columns.variables, lambda _: torch.zeros(owned))

    def forward(self, tokens: Tensor, *_: Tensor) -> Tensor:
        columns = self.columns
        if columns.levels:
            queries = self.pressure(columns.pressure_code)
            projection = self.perceiver.projection(queries)

        def decode(layers: Tensor) -> Tensor:
            parts = []
            if columns.surface:
                surface = torch.einsum("blw,woc->bloc", layers[:, :, 0], self.weights(2))
                parts.append(surface + self.biases(1))
            if columns.levels:
                levels = self.perceiver(queries, layers[:, :, 1:] @ projection)
                upper = torch.einsum("blcw,wov->blocv", levels, self.upper_weights(2))
                parts.append((upper + self.upper_biases(1)[:, None]).flatten(3))
            return torch.cat(parts, -1)[..., columns.order]

        by_token = tokens.unflatten(1, (self.layers, -1)).transpose(1, 2)
        vectors = max(len(columns.levels), 1)
        return in_chunks(decode, by_token, vectors=vectors, training=self.training)


def _code_projection(width: int) -> nn.Linear:
    """A layer with small initial weights, so that the codes do not drown the weather."""
    layer = nn.Linear(width, width)
    layer.weight = nn.Parameter(truncated_normal(width, width))
    layer.bias = nn.Parameter(torch.zeros(width))
    return layer
