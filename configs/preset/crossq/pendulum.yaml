# @package _global_
# Small networks, for a quick check that the algorithm learns.
defaults:
  - override /agent: crossq
env:
  id: Pendulum-v1
steps: 8_000
agent:
  hidden: [64, 64]
  lr: 1e-3
  critic_hidden: [128, 128]
  lr_half_life: 5_000
data:
  batch_size: 128
  warmup_steps: 500
