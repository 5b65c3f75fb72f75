# @package _global_
# Small networks, for a quick check that the algorithm learns.
defaults:
  - override /agent: tqc
env:
  id: Pendulum-v1
steps: 9_000
agent:
  hidden: [64, 64]
  lr: 1e-3
  lr_half_life: 5_000
  critics: 3
  atoms: 15
  dropped_atoms: 1
data:
  batch_size: 128
  warmup_steps: 500
