# @package _global_
# Soft actor-critic, arXiv 1812.05905.
agent:
  _target_: softrl.agents.SAC
