# docs/configuration.md describes every key. What is not set here or in model/ is chosen to suit
# the data, the budget and the device.
defaults:
  - schema
  - _self_
  - model: auto

model:
  overlap: 1
  window: 6
  stages: 2
  mlp_ratio: 2

train:
  optimizer: muon
  weight_decay: 0.05
  one_step_share: 0.5

# For scripts/train.py. The run folder holds the configuration and the log, so Hydra writes none.
hydra:
  run:
    dir: .
  output_subdir: null
  job_logging:
    root:
      handlers: [console]
    handlers:
      file:
        delay: true
