# Keeps the three best evaluations in lightning/checkpoints/ of the run.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: eval/return
  mode: max
  save_top_k: 3
