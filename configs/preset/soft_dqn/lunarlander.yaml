# @package _global_
# At γ 0.99, hovering for ever costs less than one crash, and many seeds settle for it. The temperature is
# below a side engine's cost of 0.03, and ε keeps trying "no engine": a landed craft must come to rest.
defaults:
  - override /agent: soft_dqn
env:
  id: LunarLander-v3
  num_envs: 4
steps: 300_000
agent:
  hidden: [128, 128]
  lr: 1e-3
  lr_half_life: 25_000
  normalize_observations: true
  tau: 0.1
  gamma: 0.999
  temperature: 0.02
  epsilon: 0.03
  double: true
  dueling: true
data:
  batch_size: 256
  updates_per_step: 0.25
  n_step: 10
eval:
  every: 30_000
