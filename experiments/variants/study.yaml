title: SAC and its successors
seeds: 5
settings:
  steps: 300_000
  data.warmup_steps: 5_000
  eval.every: 5_000
agents:
  sac: {agent: sac}
  droq: {agent: droq}
  redq: {agent: redq}
  tqc: {agent: tqc}
  crossq: {agent: crossq}
tasks:
  Hopper: {env.id: Hopper-v5, agents: {tqc: {agent.dropped_atoms: 5}}}
  Walker2d: {env.id: Walker2d-v5}
  HalfCheetah: {env.id: HalfCheetah-v5, agents: {tqc: {agent.dropped_atoms: 0}}}
  Ant: {env.id: Ant-v5}
  Humanoid: {env.id: Humanoid-v5}
