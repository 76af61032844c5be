# @package _global_
# Hourly output: the times within a step of data.input_step, from the states at its two ends.
train:
  objective: interpolate
