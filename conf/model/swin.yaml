# @package _global_
# Shifted windows, with patch merging and skips.
defaults: [vit, _self_]
model:
  name: swin
  backbone: swin
