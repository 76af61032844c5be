"""Heads: from tokens back to patches of fields."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.network.blocks import AdaptiveNorm
from climate_vit.model.network.clock import Clock, StepContext
from climate_vit.model.network.layers import hidden_linear
from climate_vit.model.network.local import Stencil
from climate_vit.model.network.named import NamedParameters, key_of, truncated_normal, zeroed
from climate_vit.model.network.patches import Patches, stored_by_cell
from climate_vit.model.network.positions import Learned
from climate_vit.model.traits import declare

_DECODER_WIDTH = 128
_PLACED_SCALE = 0.3  # a token's own weights see few samples, and so learn at this share of the rate


class Head(nn.Module):
    """The base of all heads. `forward` takes the tokens, the input patches and the condition.

    It returns (batch, token, owned cell, channel): a normalised state, or a change in units of its
    typical size.
    """

    channels_last = False  # whether it is quicker where the channel varies fastest in memory

    def in_memory_order(self, states: Tensor) -> Tensor:
        """The same states, in the memory layout that suits this head."""
        return stored_by_cell(states) if self.channels_last else states

    def add_cell_path(self, cells: Tensor, states: Tensor) -> Tensor:
        """The (batch, cell, channel) outputs, plus any term that bypasses the patches.

        states: (batch, history, network input, row, column)
        """
        return cells


class OutputProjection(nn.Module):
    """The last linear map, with each channel's rows under its name."""

    def __init__(self, card: ModelCard, owned: int) -> None:
        super().__init__()
        initial = torch.zeros if card.starts_at_zero else truncated_normal
        self.weights = NamedParameters(
            card.head_outputs, lambda _: initial(card.architecture.width, owned)
        )
        declare(self.weights, "writes")
        self.biases = NamedParameters(card.head_outputs, lambda _: torch.zeros(owned))

    def forward(self, tokens: Tensor) -> Tensor:
        weights = self.weights(2)
        product = (tokens @ weights.flatten(1)).unflatten(-1, weights.shape[1:])
        return torch.add(product, self.biases(1))


class ModulatedHead(Head):
    """Stormer's head: a change from shifted and scaled tokens. Untrained, it is persistence."""

    def __init__(self, card: ModelCard, patches: Patches, condition_width: int) -> None:
        super().__init__()
        self.adaln = AdaptiveNorm(condition_width, card.architecture.width, 2)
        self.outputs = OutputProjection(card, patches.owned)

    def forward(self, tokens: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        shift, scale = self.adaln(condition, tokens)
        result: Tensor = self.outputs(torch.addcmul(shift, tokens, 1 + scale))
        return result


class NormedHead(ModulatedHead):
    """Stormer's head, after a layer norm."""

    def forward(self, tokens: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        return super().forward(layer_norm(tokens, tokens.shape[-1:]), states, condition)


class StencilHead(NormedHead):
    """A normed head, plus a linear path from each cell's neighbours to its change."""

    channels_last = True

    def __init__(self, card: ModelCard, patches: Patches, condition_width: int) -> None:
        super().__init__(card, patches, condition_width)
        self.linked = card.with_linear_path
        stencil = Stencil(self.linked, card.architecture.history, patches.cells)
        self.stencil = declare(stencil, "linear_path")
        self.in_inputs = columns_of(self.linked, card.network_inputs)
        self.in_outputs = columns_of(self.linked, card.channels)

    def add_cell_path(self, cells: Tensor, states: Tensor) -> Tensor:
        if self.linked:
            cells[..., self.in_outputs] += self.stencil(states[:, :, self.in_inputs])
        return cells


class PlacedHead(NormedHead):
    """A normed head, plus a linear map of its own for each token (a locally connected layer).

    Coasts and mountains differ from patch to patch, and one shared map cannot draw them all.
    """

    channels_last = True

    def __init__(self, card: ModelCard, patches: Patches, condition_width: int) -> None:
        super().__init__(card, patches, condition_width)
        size = card.architecture.width * patches.owned
        self.places = nn.ModuleDict(
            {key_of(c): zeroed(Learned(patches.tokens, size)) for c in card.head_outputs}
        )
        declare(self.places, "decays")

    def forward(self, tokens: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        width, normed = tokens.shape[-1], layer_norm(tokens, tokens.shape[-1:])
        shift, scale = self.adaln(condition, normed)
        tokens = torch.addcmul(shift, normed, 1 + scale)
        weights = torch.stack(list(self.places.parameters()), -1)
        own = tokens.transpose(0, 1) @ weights.view(tokens.shape[1], width, -1)
        shared: Tensor = self.outputs(tokens)
        return shared + _PLACED_SCALE * own.transpose(0, 1).view_as(shared)


class IncrementHead(NormedHead):
    """A normed head, plus a linear path from a channel's history in a patch to its change.

    Along that path, fine detail need not squeeze through the token's width.
    """

    def __init__(self, card: ModelCard, patches: Patches, condition_width: int) -> None:
        super().__init__(card, patches, condition_width)
        shape = patches.seen, card.architecture.history, patches.owned
        self.linked = card.with_linear_path
        self.paths = declare(
            NamedParameters(self.linked, lambda _: torch.zeros(shape)), "linear_path"
        )
        self.in_inputs = columns_of(self.linked, card.network_inputs)
        self.in_outputs = columns_of(self.linked, card.head_outputs)

    def forward(self, tokens: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        learnt = super().forward(tokens, states, condition)
        if not self.linked:
            return learnt
        pixels = states[:, :, self.in_inputs].flatten(0, 1).flatten(2)
        changes = pixels.transpose(0, 1) @ self.paths().flatten(1, 2)
        changes = changes.permute(1, 2, 0).unflatten(0, states.shape[:2])
        if changes.shape == learnt.shape:
            return learnt.add_(changes)
        learnt[..., self.in_outputs] += changes
        return learnt


class DeepHead(Head):
    """ClimaX's head: the state itself, through a norm and two hidden layers."""

    def __init__(self, card: ModelCard, patches: Patches, _: int) -> None:
        super().__init__()
        width = card.architecture.width
        self.norm = nn.LayerNorm(width)
        self.first, self.second = hidden_linear(width, width), hidden_linear(width, width)
        self.outputs = OutputProjection(card, patches.owned)

    def forward(self, tokens: Tensor, *_: Tensor) -> Tensor:
        result: Tensor = self.outputs(gelu(self.second(gelu(self.first(self.norm(tokens))))))
        return result


class LightDecoder(nn.Module):
    """A diagnostic from a frozen model's tokens, place and clock: (batch, token, cell)."""

    def __init__(self, card: ModelCard, patches: Patches, latent_width: int) -> None:
        super().__init__()
        self.clock = Clock(card.grid, card.architecture.season)
        self.read = nn.Sequential(
            nn.LayerNorm(latent_width), hidden_linear(latent_width, _DECODER_WIDTH)
        )
        self.when = nn.Linear(Clock.FEATURES, _DECODER_WIDTH)
        self.position = Learned(patches.tokens, _DECODER_WIDTH)
        self.write = zeroed(hidden_linear(_DECODER_WIDTH, patches.owned))

    def forward(self, latents: Tensor, step: StepContext) -> Tensor:
        when = self.when(self.clock.features(step.time, step.calendar))
        result: Tensor = self.write(gelu(self.position(self.read(latents)) + when[:, None]))
        return result
