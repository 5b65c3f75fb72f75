# @package _global_
# Truncated quantile critics, arXiv 2005.04269.
agent:
  _target_: softrl.agents.TQC
