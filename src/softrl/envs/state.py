"""The state that an environment and its wrappers keep between episodes."""

import copy
import io
import pickle
from contextlib import suppress
from operator import attrgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from softrl.envs.task import iterate_layers
from softrl.errors import SoftRLError

type State = dict[int, Any]  # by layer index

# Gymnasium's wrappers have no `state_dict`. These attributes survive a reset.
GYMNASIUM_ATTRIBUTES = {
    wrappers.NormalizeReward: ("return_rms.mean", "return_rms.var", "return_rms.count", "discounted_reward"),
    wrappers.MaxAndSkipObservation: ("_obs_buffer",),
}
NUMPY_GLOBALS: list[Any] = [
    *(value.__reduce__()[0] for value in (np.zeros(1), np.float64())),
    *(np.ndarray, np.dtype, bytes),
    *(type(np.dtype(code)) for code in "?bhilqBHILQefdU"),
]


def has_state_dict(layer: gym.Env) -> bool:
    return hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")


class EnvState:
    """Copies and restores the state of each layer of `env` that has any."""

    def __init__(self, env: gym.Env) -> None:
        self.layers: dict[int, Any] = {
            index: layer
            for index, layer in enumerate(iterate_layers(env))
            if has_state_dict(layer) or _get_attribute_paths(layer)
        }

    def capture(self, is_initialized: bool = True) -> State:
        """`is_initialized=False` skips layers whose attributes do not exist before the first reset."""
        state = {}
        for index, layer in self.layers.items():
            with suppress(() if is_initialized else (AttributeError, TypeError)):  # type: ignore[arg-type]
                paths = _get_attribute_paths(layer)
                values = {path: attrgetter(path)(layer) for path in paths} if paths else layer.state_dict()
                state[index] = copy.deepcopy(values)
        return state

    def restore(self, state: State) -> None:
        for index, values in copy.deepcopy(state).items():
            layer = self.layers[index]
            if has_state_dict(layer):
                layer.load_state_dict(values)
                continue
            for path, value in values.items():
                owner, _, name = path.rpartition(".")
                setattr(getattr(layer, owner) if owner else layer, name, value)


def serialize_state(state: State) -> np.ndarray | None:
    """Return `state` as bytes, so that arrays, scalars and tensors keep their types in a checkpoint."""
    if not state:
        return None
    import torch

    buffer = io.BytesIO()
    try:
        torch.save(state, buffer)
        deserialize_state(data := np.frombuffer(buffer.getvalue(), np.uint8))
    except (pickle.PickleError, TypeError, AttributeError) as error:
        raise SoftRLError(
            "The state_dict of an environment or wrapper may hold only numbers, strings, lists, tuples, "
            "dicts, arrays and tensors. For a random generator, return its bit_generator.state."
        ) from error
    return data


def deserialize_state(data: np.ndarray | None) -> State:
    if data is None:
        return {}
    import torch

    with torch.serialization.safe_globals(NUMPY_GLOBALS):
        return torch.load(io.BytesIO(data.tobytes()), weights_only=True)


def _get_attribute_paths(layer: gym.Env) -> tuple[str, ...]:
    if has_state_dict(layer):
        return ()
    return next((paths for cls, paths in GYMNASIUM_ATTRIBUTES.items() if isinstance(layer, cls)), ())
