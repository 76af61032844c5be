# @package _global_
# Stormer at its published size, with its recipe.
defaults: [stormer, _self_]
model:
  name: stormer_published
  width: 1024
  depth: 24
  heads: 16
  patch_size: 2
  intervals: [1, 2, 4]
train:
  target: increment
  rollout: 8
  optimizer: adamw
  lr: 5e-4
  rollout_lr_share: 0.01
  weight_decay: 1e-5
  schedule: cosine
