# @package _global_
# Small networks, for a quick check that the algorithm learns.
defaults:
  - override /agent: redq
env:
  id: Pendulum-v1
steps: 2_500
agent:
  hidden: [64, 64]
  lr: 1e-3
  lr_half_life: 25_000
  actor_lr: 3e-3
  temperature_lr: 3e-3
data:
  batch_size: 64
  warmup_steps: 500
