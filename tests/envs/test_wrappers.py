"""Reported numbers are the task's own, whatever the wrappers do, and wrappers resume exactly."""

import re
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

from softrl.agents import SAC
from softrl.cli import main
from softrl.envs import make_env
from softrl.envs.rollouts import evaluate
from softrl.errors import SoftRLError
from softrl.training import Monitor
from tests.helpers import assert_same_run, fit_agent, read_metric, run_training, run_until_update
from tests.tasks import Counter

COUNTER = ["env.id=tests.tasks:Counter-v0", "env.kwargs.limit=12", "steps=120"]
CLIP = "{_target_:ClipReward,min_reward:0,max_reward:0.25}"
LIVES = "wrapper_tests.EpisodicLife"


class EpisodicLife(gym.Wrapper):
    """Terminates at every fifth step, and resets the task only after the task has ended."""

    has_ended = True

    def step(self, action):
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        self.has_ended = terminated or truncated
        return self.obs, reward, terminated or self.obs[0] % 5 == 0, truncated, info

    def reset(self, **kwargs):
        return self.env.reset(**kwargs) if self.has_ended else (self.obs, {})


class Curriculum(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.state = {"level": np.float32(0), "visits": np.zeros(1), "gain": torch.ones(())}

    def reset(self, **kwargs):
        self.state["level"] += 1
        return self.env.reset(**kwargs)

    def step(self, action):
        obs, _, *rest = self.env.step(action)
        self.state["visits"] += 1
        return obs, self.state["level"] / self.state["visits"][0] * self.state["gain"].exp().item(), *rest

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class RandomWalk(Counter):
    """Draws from the global generator, so that its episodes cannot be replayed."""

    def step(self, action):
        self.drift += np.random.random()
        obs, _, *rest = super().step(action)
        return obs, self.drift, *rest

    def reset(self, **kwargs):
        self.drift = 0.0
        return super().reset(**kwargs)

    def state_dict(self):
        return {"drift": self.drift, "obs": self.obs}

    def load_state_dict(self, state):
        self.drift, self.obs = state["drift"], state["obs"]


class Scenarios(Counter):
    """Ignores the seed. The reward is the index of the scenario, which advances at each reset."""

    def __init__(self, is_visible):
        super().__init__(limit=1)
        self.is_visible, self.scenario = is_visible, -1

    def reset(self, **kwargs):
        self.scenario += 1
        return super().reset(**kwargs)[0] + self.scenario * self.is_visible, {}

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.scenario, *rest


class SometimesSuccessful(Counter):
    """Sets `is_success` only when it terminates, with a reward of 1."""

    def step(self, action):
        success = self.np_random.random() < 0.15
        return self.obs, float(success), success, not success, {"is_success": True} if success else {}


@pytest.fixture(autouse=True)
def register_envs(monkeypatch):
    monkeypatch.setitem(sys.modules, "wrapper_tests", sys.modules[__name__])
    for env_class in (RandomWalk, SometimesSuccessful):
        spec = gym.envs.registration.EnvSpec(f"{env_class.__name__}-v0", env_class, disable_env_checker=True)
        monkeypatch.setitem(gym.registry, spec.id, spec)


def read_values(name):
    return set(read_metric("run", name).values())


def run_evaluate_command(capsys, name, *options):
    main(["evaluate", "run", "--trust", *options])
    return float(re.findall(rf"{name} +(\S+)", capsys.readouterr().out)[-1])


@pytest.mark.parametrize(
    "wrappers", [f"[{CLIP}]", f"[RecordEpisodeStatistics,NormalizeReward,{CLIP},{LIVES}]"]
)
def test_returns_are_measured_under_all_wrappers(wrappers, capsys):
    run_training("run", *COUNTER, f"env.wrappers={wrappers}", "eval.episodes=3")
    assert (
        read_values("train/return")
        == read_values("eval/return")
        == read_values("train/episode_length")
        == {12}
    )
    assert 0 < max(read_values("train/wrapped_return")) <= 3
    assert run_evaluate_command(capsys, "eval/return") == 12


def test_returns_are_measured_under_the_wrappers_of_a_factory():
    monitor = Monitor(every=30, episodes=1)
    env = lambda: gym.wrappers.TransformReward(Counter(6), lambda reward: -reward)  # noqa: E731
    fit_agent(SAC, env, 30, trainer={"callbacks": [monitor]}, hidden=[4])
    assert [monitor.rows[-1][name] for name in ("eval/return", "train/return", "train/wrapped_return")] == [
        6,
        6,
        -6,
    ]


def test_wrapped_return_is_absent_when_no_wrapper_alters_the_reward():
    run_training("run", *COUNTER, "env.wrappers=[RecordEpisodeStatistics]")
    assert not read_values("train/wrapped_return")


def test_an_evaluation_limit_restarts_a_task_that_a_wrapper_would_continue():
    agent = SAC(Counter.observation_space, Counter.action_space, hidden=[4])
    episodes = evaluate(agent, lambda: EpisodicLife(Counter(12)), range(3), max_steps=7)
    assert [episode.total_reward for episode in episodes] == [7, 7, 7]


def test_train_wrappers_apply_in_training_only():
    run_training(
        "run", *COUNTER, f"env.train_wrappers=[{LIVES},{CLIP},{{_target_:TimeLimit,max_episode_steps:50}}]"
    )
    assert read_values("train/return") == read_values("eval/return") == {12}
    (experience,) = Path("run/checkpoints").glob("experience-*")
    buffer = torch.load(experience)["buffer"]
    assert buffer["reward"].max() == 0.25 and buffer["terminated"].sum() == 20

    run_training("short", *COUNTER, "env.train_wrappers=[{_target_:TimeLimit,max_episode_steps:2}]")
    assert (read_metric("short", "train/return")[120], read_metric("short", "eval/return")[120]) == (2, 12)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("env.wrappers=[NormalizeObservation,FlattenObservation]", r"agent\.normalize_observations=true"),
        ("env.train_wrappers=[NormalizeObservation]", r"agent\.normalize_observations=true"),
        (
            "env.train_wrappers=[{_target_:FrameStackObservation,stack_size:2}]",
            r"(?s)env\.train_wrappers.*\(2, 3\)",
        ),
    ],
)
def test_wrappers_that_would_separate_training_from_evaluation_are_rejected(setting, message):
    with pytest.raises(SoftRLError, match=message):
        run_training("run", setting)
    assert not Path("run").exists()


@pytest.mark.parametrize("update", [20, 27], ids=["episode boundary", "mid-episode"])
@pytest.mark.parametrize(
    "setting",
    [
        "env.wrappers=[NormalizeReward]",
        f"env.train_wrappers=[{LIVES},NormalizeReward]",
        "env.wrappers=[wrapper_tests.Curriculum]",
        "env.id=RandomWalk-v0",
    ],
)
def test_stateful_environments_resume_exactly(setting, update, caplog):
    settings = [*COUNTER, "steps=150", setting]
    run_until_update(update, "resumed", *settings)
    assert_same_run(run_training("resumed", *settings), run_training("uninterrupted", *settings))
    assert "did not replay" not in caplog.text


def test_state_that_a_checkpoint_cannot_hold_is_rejected(monkeypatch):
    monkeypatch.setattr(Curriculum, "state_dict", lambda self: {"generator": np.random.default_rng()})
    with pytest.raises(SoftRLError, match=r"bit_generator\.state"):
        run_training("run", *COUNTER, "env.wrappers=[wrapper_tests.Curriculum]")


def test_an_episode_without_is_success_is_a_failure(capsys):
    run_training("run", "env.id=SometimesSuccessful-v0", "steps=100", "log_every=5", "eval.episodes=200")
    assert (
        read_metric("run", "eval/is_success")
        == read_metric("run", "eval/return")
        == {100: approx(0.15, abs=0.06)}
    )
    assert read_metric("run", "train/is_success").items() <= read_metric("run", "train/return").items()
    assert 0 in read_values("train/is_success")
    assert (
        run_evaluate_command(capsys, "eval/is_success", "--episodes=200")
        == read_metric("run", "eval/return")[100]
    )


@pytest.mark.parametrize("is_visible", [True, False])
@pytest.mark.parametrize("episodes", [range(10), range(25), range(1, 10, 2)], ids=str)
def test_an_environment_that_ignores_the_seed_is_evaluated_on_distinct_scenarios(is_visible, episodes):
    agent = SAC(Counter.observation_space, Counter.action_space, hidden=[4])
    results = evaluate(agent, partial(Scenarios, is_visible), episodes)
    assert [episode.total_reward for episode in results] == list(episodes)


def test_list_arguments_become_the_tuples_and_arrays_that_wrappers_need():
    reshape = {"_target_": "ReshapeObservation", "shape": [3, 1]}
    rescale = {"_target_": "RescaleAction", "min_action": [0.0], "max_action": [5.0]}
    env = make_env("Pendulum-v1", {}, [reshape, rescale])
    assert env.reset()[0].shape == (3, 1) and env.action_space.high == [5]
