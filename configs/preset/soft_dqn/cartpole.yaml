# @package _global_
# A long horizon lets the agent see the cart's slow drift, and a falling rate keeps what it has learned.
defaults:
  - override /agent: soft_dqn
env:
  id: CartPole-v1
  num_envs: 4
steps: 60_000
agent:
  hidden: [128, 128]
  lr: 1e-3
  normalize_observations: true
  tau: 0.02
  lr_half_life: 5_000
  gamma: 0.997
  temperature: 0.1
  double: true
data:
  batch_size: 128
  updates_per_step: 0.25
  n_step: 10
