# @package _global_
# The settings of arXiv 1812.05905, which are the defaults of the agent.
defaults:
  - override /agent: sac
env:
  id: HalfCheetah-v5
steps: 3_000_000
data:
  warmup_steps: 10_000
eval:
  every: 10_000
