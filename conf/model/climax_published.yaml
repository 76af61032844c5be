# @package _global_
# ClimaX at its published size, with its pre-training recipe.
defaults: [climax, _self_]
model:
  name: climax_published
  width: 1024
  depth: 8
  heads: 16
  patch_size: 2
  dropout: 0.1
  drop_path: 0.1
train:
  lead_decay: 0
  optimizer: adamw
  lr: 5e-4
  weight_decay: 1e-5
  schedule: cosine
