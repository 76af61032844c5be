# @package _global_
# Downscaling: fine maps from the coarse ones in --inputs, or from block means with data.coarsen=N.
train:
  objective: downscale
