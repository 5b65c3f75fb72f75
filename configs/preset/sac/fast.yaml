# @package _global_
# A running HalfCheetah in about a minute. It spends samples and final return to save time.
defaults:
  - override /agent: sac
env:
  id: HalfCheetah-v5
  num_envs: 4
steps: 120_000
agent:
  hidden: [128, 128]
  lr: 2e-3
  gamma: 0.98
  tau: 0.02
  temperature: 0.15
  actor_every: 2
  normalize_observations: true
data:
  batch_size: 128
  warmup_steps: 10_000
  updates_per_step: 0.25
eval:
  every: 10_000
  episodes: 5
