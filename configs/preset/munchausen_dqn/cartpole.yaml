# @package _global_
# With one-step targets only, the target network has to move faster.
defaults:
  - override /agent: munchausen_dqn
env:
  id: CartPole-v1
  num_envs: 4
steps: 60_000
agent:
  hidden: [128, 128]
  lr: 1e-3
  normalize_observations: true
  tau: 0.1
  lr_half_life: 4_000
  temperature: 0.1
  double: true
  dueling: true
data:
  batch_size: 128
  updates_per_step: 0.25
