agent:
  name: sac
  _target_: softrl.agents.SAC
  lr: 0.001
  lr_half_life: null
  optimizer: adam
  weight_decay: 0.0
  weight_projection: false
  reset_every: null
  betas:
  - 0.9
  - 0.999
  max_grad_norm: null
  tau: 0.005
  target_every: 1
  normalize_observations: false
  observation_encoding: raw
  gamma: 0.99
  network: mlp
  hidden:
  - 256
  - 256
  encoder: null
  encoder_owner: null
  temperature: auto
  initial_temperature: 1.0
  target_entropy: auto
  target_entropy_scale: 1.0
  temperature_lr: null
  entropy_bonus: full
  reward_scale: 1.0
  normalize_rewards: false
  return_bound: 5.0
  critics: 2
  critic_hidden: null
  critic_atoms: null
  dropout: 0.0
  layer_norm: false
  actor_against: min
  actor_lr: null
  actor_every: 1
  log_std_bounds: clamp
  noise_repeat: 1
env:
  id: Hopper-v5
  kwargs: {}
  wrappers: []
  train_wrappers: []
  action_repeat: 1
  action_mask: null
  num_envs: 1
  vectorized: false
  subprocess: false
  workers: 2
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
  her: false
  offline: null
  offline_fraction: 0.5
  buffer: null
  storage_device: accelerator
  overlap: true
steps: 300000
seed: 1
init_from: null
threads: 1
compile: true
cuda_graph: true
tf32: true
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
  mode: disabled
  project: null
  entity: null
  group: sac_reference/Hopper/sac
  name: Hopper, sac, seed 1
  tags: []
  timeout: 15.0
trainer:
  accelerator: cuda
  devices: 1
  num_nodes: 1
  precision: 32-true
  enable_model_summary: false
callbacks: {}
logger: {}
