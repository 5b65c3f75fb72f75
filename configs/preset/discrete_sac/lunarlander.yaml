# @package _global_
# One critic, as in the lecture: with the minimum of two, the craft keeps hovering. Hovering also has more
# entropy than landing, so the critic's target has no bonus. A small buffer forgets the early crashes.
defaults:
  - override /agent: discrete_sac
env:
  id: LunarLander-v3
  num_envs: 8
steps: 200_000
agent:
  hidden: [128, 128]
  lr: 2e-3
  actor_lr: 5e-4
  lr_half_life: 25_000
  normalize_observations: true
  tau: 0.05
  gamma: 0.997
  critics: 1
  initial_temperature: 0.3
  target_entropy: 0.6
  entropy_bonus: none
data:
  batch_size: 128
  capacity: 50_000
  updates_per_step: 0.25
  n_step: 5
