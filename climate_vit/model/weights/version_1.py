"""Reading what format version 1 stored, as the present format has it."""

from typing import Any

from torch import Tensor

from climate_vit.model.card import ModelCard

# Version 1 kept all 18 terms of every cycle, those that were always zero too.
_WITH_SEASONS = list(range(17))
_WITHOUT_SEASONS = [0, 5, 6, 7, 8]
_TREND = 17


def architecture_keys(stored: dict[str, Any]) -> dict[str, Any]:
    """The patch embedding implied three choices that are now keys of their own."""
    implied = stored["embedding"] == "patches"
    settings = dict.fromkeys(("tendency_inputs", "mean_maps", "compress_skewed"), implied)
    return (
        settings
        | {
            "network": "",
            "options": {},
            "mlp": "plain",
            "noise_on": "tokens",
            "damping": False,
            "zonal_inputs": False,
        }
        | stored
    )


def card_json(stored: dict[str, Any]) -> dict[str, Any]:
    """`decoded` counted the last channels, which came from light decoders."""
    decoded = stored["channels"][len(stored["channels"]) - stored["decoded"] :]
    return stored | {
        "architecture": architecture_keys(stored["architecture"]),
        "forcings": [],
        "diagnostics": decoded,
        "decoded": decoded,
    }


def cycles_by_name(card: ModelCard, cycle: Tensor) -> dict[str, Tensor]:
    """From one (term, channel, row, column) tensor, which was empty where there was no cycle."""
    if not len(cycle):
        return {}
    terms = _WITH_SEASONS if card.architecture.season else _WITHOUT_SEASONS
    if card.trend:
        terms = [*terms, _TREND]
    return {channel.name: cycle[terms, place] for place, channel in enumerate(card.channels)}
