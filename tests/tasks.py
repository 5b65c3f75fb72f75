"""Small environments with known expected results. Use them as `tests.tasks:Name-v0`."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes [its step in the episode] in one reused array, and gives a reward of 1 per step."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, limit=None, terminates=False, fault=None, delay=0):
        self.limit, self.terminates, self.fault, self.delay = limit, terminates, fault, delay
        self.obs, self.steps = np.zeros(1), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[0] = 0
        return self.obs, {}

    def step(self, action):
        time.sleep(self.delay)
        self.obs += 1
        self.steps += 1
        values = {"observation": self.obs, "reward": np.float64(1)}
        if self.fault and self.steps == self.fault[1]:
            values[self.fault[0]] = values[self.fault[0]] * np.nan
        is_done = self.obs[0] == self.limit
        info = {"is_success": True, "count": self.obs[0]}
        return *values.values(), is_done and self.terminates, is_done and not self.terminates, info


class ByRank(Counter):
    """Rank 0's episodes last 3 steps, and rank 1's never end."""

    def __init__(self):
        super().__init__(limit=3 if os.environ.get("LOCAL_RANK", "0") == "0" else None)


class Unrepeatable(Counter):
    def reset(self, *, seed=None, options=None):
        self.obs[0] = np.random.default_rng().random()
        return self.obs, {}


class RandomObservationEnv(gym.Env):
    """Random observations from any space. It records its actions, and fails on one outside its space."""

    def __init__(self, observation_space, action_space, recorded_actions=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.recorded_actions = [] if recorded_actions is None else recorded_actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.recorded_actions.append(action)
        self.steps += 1
        return self.observation_space.sample(), np.float64(np.sum(action)), False, self.steps == 10, {}


def make_nested_env():
    subspaces = {
        "arm": spaces.Box(-2, 2, (2, 2)),
        "mode": spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]),
    }
    return RandomObservationEnv(spaces.Dict(subspaces), spaces.Box(np.float32([0, -10]), np.float32([1, 30])))


def make_image_env(side=8):
    return RandomObservationEnv(spaces.Box(0, 255, (side, side, 3), np.uint8), spaces.Discrete(3, start=-1))


class Bandit(gym.Env):
    """One state. With `repeats`, the episode never terminates, and only a time limit truncates it."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, reward, bound=1.0, size=1, repeats=False):
        self.reward, self.bound, self.repeats = reward, bound, repeats
        self.action_space = spaces.Box(-bound, bound, (size,))

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(self.reward(action / self.bound)), not self.repeats, False, {}


for env_id, entry_point in {
    "Counter-v0": Counter,
    "Byrank-v0": ByRank,
    "Unrepeatable-v0": Unrepeatable,
    "Nested-v0": make_nested_env,
    "Images-v0": make_image_env,
}.items():
    gym.register(env_id, entry_point, disable_env_checker=True)
