"""Measures the task itself, under all wrappers, so that no wrapper changes a reported return."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np


class TaskRecorder(gym.Wrapper):
    """The innermost wrapper. It counts the task's resets and sums its rewards."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.reset_count, self.has_ended = 0, False
        self.total_reward: float | None = None  # None until the task has returned a scalar reward
        self.is_resetting = False

    def reset(self, **kwargs: Any) -> tuple[Any, dict]:
        self.reset_count += 1
        self.has_ended = False
        if self.is_resetting:  # a reset from inside a wrapper's `step` does not end the agent's episode
            self.total_reward = None
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result = self.env.step(action)
        reward, self.has_ended = convert_reward(result[1]), result[2] or result[3]
        if reward is not None:  # a wrapper must scalarise any other reward
            self.total_reward = (self.total_reward or 0.0) + reward
        return result


def convert_reward(reward: Any) -> float | None:
    """Return `reward` as a float, or None if it is not a single number."""
    if isinstance(reward, float):
        return float(reward)
    array = np.asarray(reward)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else None


def iterate_layers(env: gym.Env) -> Iterator[gym.Env]:
    """Yield each wrapper from the outermost, then the unwrapped environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def insert_task_recorder(env: gym.Env) -> tuple[gym.Env, TaskRecorder]:
    """Return `env` with a recorder under all of its wrappers, and that recorder."""
    *wrappers, task = iterate_layers(env)
    recorder = TaskRecorder(task)
    if not wrappers:
        return recorder, recorder
    wrappers[-1].env = recorder  # type: ignore[attr-defined]
    return env, recorder
