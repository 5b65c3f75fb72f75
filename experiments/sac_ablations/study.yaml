title: Ablations of the first SAC
report:
  labels: {tau 1e-4: τ = 0.0001, tau 1e-3: τ = 0.001, tau 1e-2: τ = 0.01, tau 1e-1: τ = 0.1}
seeds: 5
settings:
  preset: sac/ant
  agent: sac_v1
  eval.every: 1_000
  eval.episodes: 1
tasks:
  Evaluation:
    agents:
      mean action: {}
      sampled action: {eval.sample: true}
  Reward scale:
    agents:
      scale 1: {agent.reward_scale: 1}
      scale 3: {agent.reward_scale: 3}
      scale 10: {agent.reward_scale: 10}
      scale 30: {agent.reward_scale: 30}
      scale 100: {agent.reward_scale: 100}
  Target:
    agents:
      tau 1e-4: {agent.tau: 1e-4}
      tau 1e-3: {agent.tau: 1e-3}
      tau 1e-2: {agent.tau: 1e-2}
      tau 1e-1: {agent.tau: 1e-1}
      hard copy: {agent.tau: 1, agent.target_every: 1_000}
  Policy:
    preset: sac/humanoid
    agent.reward_scale: 20
    data.warmup_steps: 1_000
    agents:
      stochastic: {}
      deterministic: {agent.fixed_noise: 0.1}
