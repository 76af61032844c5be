# @package _global_
# A vision transformer: every token attends to every other.
model:
  name: vit
  backbone: vit
