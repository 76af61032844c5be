# @package _global_
# The best recipe. Its backbone, MLP and head are chosen to suit the channels and the grid.
model:
  name: auto
  embedding: patches
  conditioning: clock
  block: adaptive
  normalisation: cycle
  mlp_ratio: 2
  envelope: true
train:
  loss: balanced
