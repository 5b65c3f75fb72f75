# Adds each parameter group's learning rate to the rows.
lr_monitor:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
