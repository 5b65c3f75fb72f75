title: Soft DQN from images
seeds: 1
settings:
  steps: 100_000
  env.num_envs: 4
  data: {batch_size: 64, updates_per_step: 0.25, n_step: 3, warmup_steps: 5_000, capacity: 200_000}
  eval.episodes: 20
agents:
  soft_dqn:
    agent: soft_dqn
    agent.hidden: [128]
    agent.lr: 1e-3
    agent.lr_half_life: 15_000
    agent.temperature: 0.02
    agent.double: true
tasks:
  Breakout: {env.id: "minatar_tasks:MinAtar/Breakout-v1"}
