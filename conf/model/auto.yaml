# @package _global_
# The best recipe: global attention while the grid is small, shifted windows beyond.
model:
  name: auto
  embedding: patches
  conditioning: clock
  block: adaptive
  head: increment
  normalisation: cycle
  overlap: 1
  mlp_ratio: 2
  envelope: true
train:
  loss: balanced
