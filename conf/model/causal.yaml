# @package _global_
# Decoder-only: masked attention over a sequence of states, with a key/value cache.
defaults: [vit, _self_]
model:
  name: causal
  backbone: causal
  context: 2
