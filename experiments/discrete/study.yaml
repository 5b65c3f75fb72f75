title: Temperature with discrete actions
report:
  labels:
    temperature 0.01: α = 0.01
    temperature 0.1: α = 0.1
    temperature 1: α = 1
    learned temperature: learned α
seeds: 5
agents:
  DQN: {agent.temperature: 0, agent.epsilon: 0.05, agent.epsilon_decay_updates: 2_500}
  temperature 0.01: {agent.temperature: 0.01}
  temperature 0.1: {agent.temperature: 0.1}
  temperature 1: {agent.temperature: 1}
  learned temperature: {agent.temperature: auto}
tasks:
  CartPole:
    preset: soft_dqn/cartpole
    agents: {discrete SAC: {preset: discrete_sac/cartpole}}
  Acrobot: {preset: soft_dqn/acrobot}
  LunarLander:
    preset: soft_dqn/lunarlander
    agents: {discrete SAC: {preset: discrete_sac/lunarlander}}
