# @package _global_
# CrossQ, arXiv 1902.05605.
agent:
  _target_: softrl.agents.CrossQ
