"""The global random generators. Policies and dropout draw from torch's; environments may use the others."""

import random
from typing import Any

import numpy as np
import torch


def seed_globals(seeds: np.random.SeedSequence) -> None:
    seed = int(seeds.generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def get_global_states(device: torch.device) -> dict[str, Any]:
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "cpu": torch.get_rng_state().numpy(),
    }
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device).numpy()
    return states


def restore_global_states(states: dict[str, Any], device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(torch.tensor(states["cpu"]))
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(torch.tensor(states[device.type]), device)
