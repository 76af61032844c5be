# @package _global_
# The network that Aurora's published weights fit, with the rate that its authors fine-tune it at.
defaults: [aurora, _self_]
model:
  name: aurora_published
  width: 512
  depth: 48
  heads: 8
  patch_size: 4
  stages: 3
  stage_depths: [6, 10, 8]
  window: 6
  windows: padded
  codes: published
  first_row: north
train:
  optimizer: adamw
  lr: 3e-4
  weight_decay: 5e-6
  schedule: cosine
  recompute: true
