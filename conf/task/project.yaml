# @package _global_
# Climate projection: yearly or monthly maps from the forcings in --inputs.
train:
  objective: project
