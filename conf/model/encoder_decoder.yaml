# @package _global_
# An encoder over past states, and a masked decoder that generates the future ones.
defaults: [vit, _self_]
model:
  name: encoder_decoder
  backbone: encoder_decoder
  context: 2
