"""How weights change: the optimiser, their average, fine-tuning and sharding."""
