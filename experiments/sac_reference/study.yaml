title: SAC against published results
report: {style: std, last: 3, smooth: 40_000, show_seeds: true, labels: {sac: softrl SAC}}
seeds: 5
settings:  # the reference's
  steps: 300_000
  agent.lr: 1e-3
  data.warmup_steps: 5_000
  eval.every: 10_000
  eval.episodes: 10
agents:
  sac: {agent: sac}
tasks:
  HalfCheetah: {preset: sac/halfcheetah}
  Hopper: {preset: sac/hopper}
  Walker2d: {preset: sac/walker2d}
  Ant:  # as in the reference's Ant-v4, contact forces are neither observed nor penalised
    preset: sac/ant
    env.kwargs: {include_cfrc_ext_in_observation: false, contact_cost_weight: 0}
  Humanoid: {preset: sac/humanoid}
