"""Hydra config groups, installed as `softrl.configs`."""
