agent:
  name: sac
  _target_: softrl.agents.SAC
  lr: 0.001
  lr_half_life: null
  optimizer: adam
  betas:
  - 0.9
  - 0.999
  max_grad_norm: null
  tau: 0.005
  target_every: 1
  gamma: 0.99
  hidden:
  - 256
  - 256
  temperature: auto
  initial_temperature: 1.0
  target_entropy: auto
  temperature_lr: null
  reward_scale: 1.0
  normalize_observations: false
  critics: 2
  critic_hidden: null
  dropout: 0.0
  layer_norm: false
  actor_against: min
  actor_lr: null
  actor_every: 1
env:
  id: Hopper-v5
  kwargs: {}
  wrappers: []
  num_envs: 1
  subprocess: false
  info_keys: []
data:
  batch_size: 256
  capacity: 1000000
  warmup_steps: 5000
  updates_per_step: 1.0
  n_step: 1
  prioritized: false
  priority_alpha: 0.6
  priority_beta: 0.4
steps: 300000
seed: 0
init_from: null
threads: 1
compile: true
log_every: 1000
eval:
  every: 10000
  episodes: 10
  sample: false
  max_steps: null
  video: false
checkpoint:
  every_seconds: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: sac_reference/Hopper/sac
  name: Hopper, sac, seed 0
  tags: []
  timeout: 15.0
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  enable_model_summary: false
