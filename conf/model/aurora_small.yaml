# @package _global_
# Aurora small at its published size, with its recipe.
defaults: [aurora, _self_]
model:
  name: aurora_small
  width: 256
  depth: 20
  heads: 4
  patch_size: 4
  stages: 3
  stage_depths: [2, 6, 2]
train:
  optimizer: adamw
  lr: 5e-4
  rollout_lr_share: 0.1
  weight_decay: 5e-6
  schedule: cosine
  rollout: 16
  replay: 200
