"""The parts of the networks. Normalised tensors in and out."""
