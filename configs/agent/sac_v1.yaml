# @package _global_
# The first soft actor-critic, arXiv 1801.01290.
agent:
  _target_: softrl.agents.SACv1
