# @package _global_
# An encoder over past states, and a masked decoder that generates the future ones.
defaults: [auto, _self_]
model:
  name: encoder_decoder
  backbone: encoder_decoder
  history: 2
  context: 2
