# @package _global_
# Shifted windows, with patch merging and skips.
model:
  name: swin
  backbone: swin
