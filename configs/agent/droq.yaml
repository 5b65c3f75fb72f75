# @package _global_
# DroQ, arXiv 2110.02034: SAC with dropout and LayerNorm in the critics, and many critic updates.
agent:
  _target_: softrl.agents.SAC
  dropout: 0.01
  layer_norm: true
  actor_against: mean
  actor_every: auto
data:
  updates_per_step: 20
