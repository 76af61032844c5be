"""Where training samples come from: the prepared array, and the replay buffer."""
