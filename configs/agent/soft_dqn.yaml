# @package _global_
# Soft DQN.
agent:
  _target_: softrl.agents.SoftDQN
env:
  id: CartPole-v1
