# @package _global_
# A plain vision transformer: patches side by side, and every token attends to every other.
defaults: [auto, _self_]
model:
  name: vit
  backbone: vit
  head: increment
  mlp: plain
  noise_on: tokens
  zonal_inputs: false
  mirror: false
  normalisation: cell
  overlap: 0
  history: 2
train:
  shift: false
  blend_steps: 0
