# @package _global_
# REDQ, arXiv 2101.05982.
agent:
  _target_: softrl.agents.REDQ
data:
  updates_per_step: 20
