# @package _global_
# Figure 1 of arXiv 1702.08165. The long warm-up shows the critic every goal before the sampler commits.
defaults:
  - override /agent: sql
env:
  id: softrl/MultiGoal-v0
steps: 20_000
agent:
  hidden: [64, 64]
  lr: 1e-3
  lr_half_life: 4_000
  tau: 0.02
  particles: 8
  reward_scale: 0.1  # with temperature 1, this is the paper's α of 10
  temperature: 1
data:
  warmup_steps: 10_000
eval:
  sample: true
