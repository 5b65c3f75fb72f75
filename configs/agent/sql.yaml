# @package _global_
# Soft Q-learning with an SVGD sampler, arXiv 1702.08165.
agent:
  _target_: softrl.agents.SQL
data:
  batch_size: 64
