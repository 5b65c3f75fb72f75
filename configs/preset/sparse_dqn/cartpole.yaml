# @package _global_
# As soft_dqn/cartpole. Tsallis entropy is smaller than Shannon's, so the temperature is higher.
defaults:
  - override /agent: sparse_dqn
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
  temperature: 0.3
  double: true
data:
  batch_size: 128
  updates_per_step: 0.25
  n_step: 10
