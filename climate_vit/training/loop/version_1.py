"""A checkpoint of format version 1, as the present format has it."""

from typing import Any

from climate_vit.model.weights.file import prefix_of


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 listed statistics, weights, their average and the balances by position alone.

    Its best weights had names, in the same order, but repeated those that data sets share.
    """
    module, data_sets = state["module"], len(state["module"]["replays"])
    best, seen = {}, set()
    for key, tensor in module["best"].items():
        number, _, name = key.partition(".")
        if not name.startswith("network.") or tensor.data_ptr() not in seen:
            best[prefix_of(int(number)) + name] = tensor
        seen.add(tensor.data_ptr())
    present = dict(zip(best, module["tensors"], strict=False))
    weights = [name for name in best if "network." in name]
    return {
        "module": {
            "update": module["update"],
            "weights": {name: present[name] for name in weights},
            "best": {name: best[name] for name in weights},
            "average": module["tensors"][len(best) : -data_sets],
            "balances": module["tensors"][-data_sets:],
            "optimiser": module["optimiser"],
            "precision": module["precision"],
        },
        "statistics": {name: present[name] for name in best if name not in weights},
        "coarsenings": [{}] * data_sets,
        "replays": [
            {slot: entry for slot, entry in enumerate(entries) if entry}
            for entries in module["replays"]
        ],
        "best_score": state["standing"],
        "budget": state["budget"],
        "errors": state["errors"],
        "log_size": state["log_size"],
    }
