# @package _global_
# Small networks, for a quick check that the algorithm learns.
defaults:
  - override /agent: droq
env:
  id: Pendulum-v1
steps: 1_600
agent:
  hidden: [64, 64]
  lr: 1e-3
  actor_lr: 3e-3
  temperature_lr: 3e-3
data:
  batch_size: 128
  warmup_steps: 500
