# @package _global_
# The temperature is small beside the cost of a step, so that delaying the goal lowers the soft return.
defaults:
  - override /agent: soft_dqn
env:
  id: Acrobot-v1
  num_envs: 4
steps: 80_000
agent:
  hidden: [128, 128]
  lr: 1e-3
  normalize_observations: true
  tau: 0.02
  lr_half_life: 8_000
  temperature: 0.05
  double: true
data:
  batch_size: 128
  updates_per_step: 0.25
  n_step: 3
