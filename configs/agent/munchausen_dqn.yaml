# @package _global_
# Munchausen DQN, arXiv 2007.14430.
agent:
  _target_: softrl.agents.MunchausenDQN
env:
  id: CartPole-v1
