title: SAC on MuJoCo
seeds: 5
settings:
  eval.every: 1_000
  eval.episodes: 1
agents:
  sac: {agent: sac}
  sac_fixed: {agent: sac, agent.temperature: 0.2}
  sac_v1: {agent: sac_v1}
  sql:  # two critics, as in section 5 of arXiv 1801.01290, and the hard target copy of arXiv 1702.08165
    agent: sql
    agent.temperature: 1
    agent.reward_scale: 30
    agent.hidden: [256, 256]
    agent.critics: 2
    agent.tau: 1
    agent.target_every: 1_000
tasks:
  Hopper: {preset: sac/hopper, agents: &short_warm_up {sac_v1: {data.warmup_steps: 1_000}}}
  Walker2d: {preset: sac/walker2d, agents: *short_warm_up}
  HalfCheetah: {preset: sac/halfcheetah}
  Ant: {preset: sac/ant}
  Humanoid:
    preset: sac/humanoid
    agents:
      sac_fixed: {agent.temperature: 0.05}
      sac_v1: {agent.reward_scale: 20, data.warmup_steps: 1_000}
