# @package _global_
# Decoder-only: masked attention over a sequence of states, with a key/value cache.
defaults: [auto, _self_]
model:
  name: causal
  backbone: causal
  history: 2
  context: 2
