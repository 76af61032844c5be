"""From physical states to the next ones: normalise, network, restore, constrain."""
