"""Maximum-entropy reinforcement learning on Lightning."""

from importlib import import_module
from typing import Any

__all__ = ["agents", "data", "envs", "load", "nn", "tabular"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `softrl --help` and the tabular solvers do not wait for torch.
    if name == "load":
        return import_module("softrl.training.loading").load
    if name in __all__:
        return import_module(f"softrl.{name}")
    raise AttributeError(f"module 'softrl' has no attribute {name!r}")
