"""The network, its parts, the step function and the model file. Tensors only."""
