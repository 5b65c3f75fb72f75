# @package _global_
# Soft actor-critic with discrete actions, arXiv 1910.07207.
agent:
  _target_: softrl.agents.DiscreteSAC
env:
  id: CartPole-v1
