# @package _global_
# The best recipe: global attention while the grid is small, shifted windows beyond.
model:
  name: auto
