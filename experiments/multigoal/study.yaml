title: Soft Q-learning on the multi-goal task
seeds: 3  # the preset was tuned on seed 100
agents:
  sql: {preset: sql/multigoal}
tasks:
  MultiGoal: {}
