"""The built-in network: embedding, position code, conditioning, backbone, head."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.devices import without_autocast
from climate_vit.model.network import heads
from climate_vit.model.network.attention import Frames
from climate_vit.model.network.backbones import EncoderDecoder, Swin, Swin3d, causal, pooled, vit
from climate_vit.model.network.clock import StepContext
from climate_vit.model.network.conditioning import Conditioning
from climate_vit.model.network.embeddings import PatchEmbedding, VariableEmbedding
from climate_vit.model.network.levels import LevelEmbedding, LevelHead, latent_layers
from climate_vit.model.network.mirror import mirror_signs, southern_rows
from climate_vit.model.network.named import key_of
from climate_vit.model.network.noise import Noise
from climate_vit.model.network.noise_fields import NoiseFields
from climate_vit.model.network.patches import Lattice, Patches
from climate_vit.model.network.positions import added_position

Parts = dict[str, Callable[..., nn.Module]]

EMBEDDINGS: Parts = {
    "patches": PatchEmbedding,
    "variables": VariableEmbedding,
    "placed_variables": VariableEmbedding,
    "levels": LevelEmbedding,
}
BACKBONES: Parts = {
    "vit": vit,
    "pooled": pooled,
    "swin": Swin,
    "swin3d": Swin3d,
    "causal": causal,
    "encoder_decoder": EncoderDecoder,
}
HEADS: dict[str, Callable[..., heads.Head]] = {
    "increment": heads.IncrementHead,
    "stencil": heads.StencilHead,
    "placed": heads.PlacedHead,
    "modulated": heads.ModulatedHead,
    "deep": heads.DeepHead,
    "levels": LevelHead,
}


class Transformer(nn.Module):
    """A vision transformer, assembled from the parts that the card's architecture names."""

    input_signs: Tensor | None
    output_signs: Tensor | None

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        architecture, (rows, columns) = card.architecture, card.grid.shape
        width, from_north = architecture.width, architecture.first_row == "north"
        mirrored = southern_rows(card.grid) if architecture.mirror else 0
        cells = Lattice(rows, columns, columns if card.grid.periodic else None, mirrored=mirrored)
        self.patches = Patches(cells, architecture.patch_size, architecture.overlap, from_north)
        tokens, latent_width = self.patches.tokens, width
        if architecture.embedding == "levels":
            tokens = replace(tokens, layers=latent_layers(card))
            latent_width *= 2 * tokens.layers

        self.embedding = EMBEDDINGS[architecture.embedding](card, self.patches)
        added = [name for name in architecture.positions if name != "rotary"]
        self.position = nn.Sequential(*(added_position(name, tokens, width) for name in added))
        self.conditioning = Conditioning(card)
        condition_width = self.conditioning.width
        noise_on = architecture.noise_on if architecture.noise else None
        self.noise = (
            Noise(architecture.noise, width, condition_width) if noise_on == "tokens" else None
        )
        self.noise_fields = NoiseFields(card, self.patches) if noise_on == "cells" else None
        self.dropout = nn.Dropout(architecture.dropout)
        self.backbone = BACKBONES[architecture.backbone](architecture, tokens, condition_width)
        self.head = HEADS[architecture.head](card, self.patches, condition_width)
        self.decoders = nn.ModuleDict(
            {key_of(c): heads.LightDecoder(card, self.patches, latent_width) for c in card.decoded}
        )
        self.output_order = columns_of(card.channels, (*card.head_outputs, *card.decoded))
        self.register_buffer("input_signs", mirror_signs(card.network_inputs, tokens), False)
        self.register_buffer("output_signs", mirror_signs(card.channels, tokens), False)

    def forward(self, states: Tensor, statics: Tensor, step: StepContext, frames: Frames) -> Tensor:
        """One step, normalised in and out. Autocast acts on the backbone alone.

        states: (batch x frame, history, network input, row, column)
        statics: (static, row, column)
        Returns (batch, frame, channel, row, column), for the frames that the backbone returns.
        """
        batch = len(states) // frames.count
        states = self.head.in_memory_order(states)
        patches = self.patches.cut_maps(states, step.shift, contiguous=not self.head.channels_last)
        if self.input_signs is not None:
            patches *= self.input_signs[..., None, None]

        with without_autocast(states):
            tokens, condition = self._encode(patches, statics, step)

        tokens = self.backbone(self.dropout(tokens), condition, frames).to(states.dtype)
        if len(tokens) < len(states):  # an encoder-decoder returns the last frames only
            last = _last_frames(states, batch, len(tokens) // batch)
            patches, condition, step = patches[last], condition[last], step.at(last)
            states = states[last]

        with without_autocast(states):
            outputs = self._decode(tokens, patches, condition, step)[..., self.output_order]
            del patches  # as large as the inputs
            if self.output_signs is not None:
                outputs = outputs * self.output_signs[:, None]
            cells = self.patches.join(outputs.flatten(2), step.shift)
            cells = self.head.add_cell_path(cells, states)
            if self.noise_fields:
                cells = self.noise_fields(cells, tokens, step)
        return cells.transpose(1, 2).reshape(batch, -1, cells.shape[2], *states.shape[-2:])

    def _encode(self, patches: Tensor, statics: Tensor, step: StepContext) -> tuple[Tensor, Tensor]:
        """The (batch, token, width) tokens, and the condition of the adaptive norms."""
        static_patches = self.patches.cut_maps(statics[None, None], step.shift)[0, ..., 0]
        tokens = self.position(self.embedding(patches, static_patches, step))
        tokens, condition = self.conditioning(tokens, step)
        if self.noise:
            tokens, condition = self.noise(tokens, condition, step)
        return tokens, condition

    def _decode(
        self, tokens: Tensor, patches: Tensor, condition: Tensor, step: StepContext
    ) -> Tensor:
        """(batch, token, owned cell, channel): the head's outputs, then the light decoders'."""
        outputs: Tensor = self.head(tokens, patches, condition)
        if not self.decoders:
            return outputs
        latents = tokens.unflatten(1, (-1, self.patches.tokens.size)).transpose(1, 2).flatten(2)
        decoded = [decoder(latents, step) for decoder in self.decoders.values()]
        return torch.cat([outputs, torch.stack(decoded, -1)], -1)


def _last_frames(states: Tensor, batch: int, count: int) -> Tensor:
    """The indexes of each sample's last `count` frames on the (batch x frame) axis."""
    return torch.arange(len(states), device=states.device).view(batch, -1)[:, -count:].flatten()
