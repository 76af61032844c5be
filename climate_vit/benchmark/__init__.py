"""Speed and memory of the real training and rollout code, on random fields."""
