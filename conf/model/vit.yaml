# @package _global_
# A vision transformer: every token attends to every other.
defaults: [auto, _self_]
model:
  name: vit
  backbone: vit
