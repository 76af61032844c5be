# @package _global_
# Aurora at its standard published size, with its recipe.
defaults: [aurora_small, _self_]
model:
  name: aurora_standard
  width: 512
  depth: 48
  heads: 8
  stage_depths: [6, 10, 8]
