"""Traits: labels on layers, by which training treats any network alike."""

from typing import Literal, TypeVar, get_args

from torch import nn

from climate_vit.errors import InputError

M = TypeVar("M", bound=nn.Module)
Trait = Literal[
    "hidden", "decays", "adaptable", "block", "embedding", "linear_path", "reads", "writes"
]

_ATTRIBUTE = "climate_vit_traits"


def declare(module: M, *traits: Trait) -> M:
    """Give a layer traits, and return it.

    hidden: its `weight` maps features to features; it takes Muon's step, and weight decay
    decays: its parameters take AdamW's step, and weight decay
    adaptable: a linear or convolutional layer that LoRA adapts
    block: a unit that is recomputed, compiled and sharded as one
    embedding, linear_path: its weights learn at `train.embedding_lr_share` or
        `train.path_lr_share` of the rate, since they sum over very many inputs
    reads, writes: with `train.orthogonal_ends`, its parameters take Muon's step as one matrix;
        their last axis, or their first, is the width of a token
    """
    for trait in traits:
        if trait not in get_args(Trait):
            raise InputError(f"'{trait}' is no trait. Choose from {', '.join(get_args(Trait))}.")
    setattr(module, _ATTRIBUTE, (*getattr(module, _ATTRIBUTE, ()), *traits))
    return module


def has_trait(module: nn.Module, trait: Trait) -> bool:
    return trait in getattr(module, _ATTRIBUTE, ())


def layers_with(trait: Trait, model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if has_trait(module, trait)]
