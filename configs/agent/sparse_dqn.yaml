# @package _global_
# Sparse DQN, arXiv 1709.06293.
agent:
  _target_: softrl.agents.SparseDQN
env:
  id: CartPole-v1
