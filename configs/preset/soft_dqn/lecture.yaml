# @package _global_
# Soft DQN as in Poupart's lecture (CS885, module 2): weights uniform in [−1,1], plain gradient steps on half
# the squared error, a fixed temperature, actions drawn from softmax(Q/α), and a target copied every c steps.
defaults:
  - override /agent: soft_dqn
env:
  id: softrl/GridWorld-v0
steps: 20_000
agent:
  init_range: 1
  optimizer: sgd
  tau: 1
  target_every: 100
  # The lecture leaves these open.
  hidden: []  # linear in the one-hot state, which makes it a table
  lr: 2
  gamma: 0.5
  temperature: 1  # as wide as the initial weights, or some actions are never tried
data:
  warmup_steps: 0
  batch_size: 64
