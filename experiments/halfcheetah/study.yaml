title: Precision and two variants on HalfCheetah
published: published.csv
seeds: 3
settings:  # those of sac_reference, for a third of its steps
  steps: 100_000
  agent.lr: 1e-3
  data.warmup_steps: 5_000
  eval.every: 10_000
  eval.episodes: 10
  trainer.precision: 32-true
agents:
  sac: {agent: sac}
  sac bf16: {agent: sac, trainer.precision: bf16-mixed}
  sac_v1: {agent: sac_v1}
  crossq: {agent: crossq, agent.critic_hidden: [256, 256]}
tasks:
  HalfCheetah: {env.id: HalfCheetah-v5}
