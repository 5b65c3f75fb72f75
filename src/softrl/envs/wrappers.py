"""Wrappers that Gymnasium lacks."""

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike


class BoundActions(gym.Wrapper):
    """Declare finite bounds for a `Box` action space. Actions pass through unchanged."""

    def __init__(self, env: gym.Env, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(env)
        space = env.action_space
        assert isinstance(space, gym.spaces.Box), f"BoundActions needs a Box, not {space}"
        low, high = (np.clip(bound, space.low, space.high).astype(space.dtype) for bound in (low, high))
        self.action_space = gym.spaces.Box(low, high, dtype=space.dtype.type)
