# Writes to tensorboard/ in the run. It needs the "tensorboard" extra.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: tensorboard
  version: ""
  default_hp_metric: false
