"""The files that a run writes, and its logging and evaluation schedule."""

import multiprocessing
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml

import softrl
from softrl.agents import SAC
from softrl.checkpoint_files import read_checkpoint
from softrl.data.evaluation import Evaluation
from softrl.errors import SoftRLError
from softrl.loggers.csv_logger import CSVRowLogger
from softrl.training import Monitor
from tests.helpers import (
    are_state_dicts_equal,
    assert_same_run,
    fit_agent,
    read_metric,
    read_rows,
    read_state_dict,
    run_training,
)
from tests.tasks import Counter

COUNTER = "env.id=tests.tasks:Counter-v0"


def test_run_directory_contains_config_provenance_metrics_and_checkpoints():
    directory = run_training("a run, é", "wandb.group=${not closed")
    config = yaml.safe_load((directory / "config.yaml").read_text(encoding="utf-8"))
    assert (config["trainer"]["precision"], config["agent"]["gamma"]) == ("32-true", 0.99)
    (provenance,) = yaml.safe_load((directory / "provenance.yaml").read_text())
    assert provenance["packages"]["numpy"] == np.__version__ and "softrl" in provenance["commit"]
    assert (directory / "curves.png").read_bytes().startswith(b"\x89PNG")
    names = {"eval/return", "train/return", "train/episode_length", "policy/entropy", "policy/temperature"}
    names |= {"policy/target_entropy", "loss/critic", "loss/actor", "value/q", "time/steps_per_s"}
    assert names <= set().union(*read_rows(directory, timing=True))
    assert set(read_checkpoint(directory / "checkpoints/best.ckpt")) == {"softrl", "state_dict", "run"}


def test_evaluations_follow_environment_steps():
    schedule = ["data.warmup_steps=10_000", "eval.every=1000", "steps=12_500", "data.updates_per_step=0.25"]
    run_training("run", COUNTER, "env.kwargs.limit=5", "log_every=5000", *schedule)
    assert list(read_metric("run", "eval/return")) == [*range(1000, 12_001, 1000), 12_500]
    assert read_metric("run", "updates")[12_500] == read_checkpoint("run")["global_step"] == 625


@pytest.mark.parametrize(
    ("steps", "ratio", "updates"), [(50, 1, 0), (100, 1, 0), (107, 0.1, 0), (127, 0.1, 2), (110, 3, 30)]
)
def test_all_steps_run_for_any_update_ratio(steps, ratio, updates):
    last = read_rows(run_training("run", f"steps={steps}", f"data.updates_per_step={ratio}"))[-1]
    assert (last["env_step"], last["updates"]) == (steps, updates) and "eval/return" in last


def test_evaluation_does_not_affect_training():
    sampled = run_training("on", "agent=droq", "data.updates_per_step=1", "eval.sample=true", "eval.every=30")
    assert are_state_dicts_equal(
        read_state_dict(sampled),
        read_state_dict(run_training("off", "agent=droq", "data.updates_per_step=1", "eval.every=0")),
    )
    assert not read_metric("off", "eval/return")


def test_seed_determines_run():
    assert_same_run(run_training("first", "seed=3"), run_training("second", "seed=3"))
    assert read_rows(run_training("other", "seed=4"))[1] != read_rows("first")[1]


def test_subprocess_environments_give_the_same_run_and_leave_no_process():
    assert_same_run(
        run_training("subprocess", "env.num_envs=2", "env.subprocess=true"),
        run_training("in_process", "env.num_envs=2"),
    )
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_subprocess_environments_inherit_gymnasium_registry(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Mine-v0", lambda: Counter(limit=4))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert read_metric(run_training("run", "env.id=Mine-v0", "env.subprocess=true"), "train/return")[300] == 4


def test_nonterminating_episode_is_truncated_in_evaluation(caplog):
    run_training("run", COUNTER, "steps=50")
    assert read_metric("run", "eval/return") == {50: 10_000}
    assert "stops an episode at 10,000 steps" in caplog.text


def test_success_and_chosen_info_values_are_logged():
    last = read_rows(run_training("run", COUNTER, "env.kwargs.limit=4", "env.info_keys=[count]"))[-1]
    assert [last[f"{part}/{key}"] for part in ("train", "eval") for key in ("is_success", "count")] == [
        1,
        4,
        1,
        4,
    ]


@pytest.mark.parametrize("field", ["observation", "reward"])
def test_nan_names_the_environment_step_and_field(field):
    faults = iter(
        [None, None, None, None, (field, 7)]
    )  # the first three instances are only probed for their spaces
    with pytest.raises(SoftRLError, match=rf"Environment 1 returned {field}.* = nan at its step 7"):
        fit_agent(SAC, lambda: Counter(fault=next(faults)), 100, {"num_envs": 2})


@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize("subprocess", ["false", "true"])
def test_nan_leaves_last_checkpoint_finite(subprocess):
    fault_overrides = [COUNTER, "env.kwargs={limit:5,fault:[reward,7]}", f"env.subprocess={subprocess}"]
    with pytest.raises(SoftRLError, match="reward = nan"):
        run_training("run", *fault_overrides, "checkpoint.every_seconds=0", "data.warmup_steps=2")
    assert read_checkpoint("run")["run"]["env_step"] == 6
    assert all(values.isfinite().all() for values in read_state_dict("run").values())
    assert not multiprocessing.active_children()


def test_best_checkpoint_keeps_first_evaluation_when_returns_decrease(monkeypatch):
    monkeypatch.setattr(Evaluation, "run", lambda self, *_: {"eval/return": -self.data.schedule.env_step})
    run_training("run")
    checkpoint_steps = [
        read_checkpoint(f"run/checkpoints/{name}.ckpt")["run"]["env_step"] for name in ("best", "last")
    ]
    assert checkpoint_steps == [100, 300]
    assert are_state_dicts_equal(
        softrl.load("run/checkpoints/best.ckpt").state_dict(),
        read_state_dict(run_training("short", "steps=100")),
    )


def test_init_from_starts_new_run_with_source_parameters():
    source = read_state_dict(run_training("source"))
    run_training("new", "init_from=source", "seed=1", "steps=50", "agent.temperature=0.2")
    del source["temperature.log_value"]
    assert are_state_dicts_equal(read_state_dict("new"), source) and read_checkpoint("new")["updates"] == 0
    with pytest.raises(SoftRLError, match=r"shape mismatch for actor\.head\.weight: source has \(16, 2\)"):
        run_training("wider", "init_from=source", "agent.hidden=[16,32]")


def test_run_sets_configured_thread_count():
    torch.set_num_threads(2)
    run_training("run", "steps=10")
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    "task",
    [
        ["agent=soft_dqn", "env.id=Blackjack-v1"],
        ["agent=discrete_sac", "env.id=Taxi-v4"],
        ["env.id=BipedalWalker-v3", "eval.max_steps=20"],
        ["env.id=tests.tasks:Nested-v0"],
        [
            "agent=soft_dqn",
            "env.id=tests.tasks:Images-v0",
            "data.n_step=2",
            "agent.normalize_observations=true",
        ],
        ["env.id=HalfCheetah-v5", "eval.max_steps=20"],
    ],
    ids=lambda task: task[-1],
)
def test_other_tasks_train_from_one_command(task):
    assert read_rows(run_training("run", *task))[-1]["updates"] == 200
    assert [path.name for path in Path().iterdir()] == ["run"]  # no MUJOCO_LOG.TXT


def test_logging_a_row_does_not_read_or_rewrite_earlier_rows(monkeypatch):
    class CountingList(list):
        scan_count = 0

        def __iter__(self):
            self.scan_count += 1
            return super().__iter__()

        __reversed__ = __iter__

    monitor, rewrite = (
        Monitor(log_every=1, every=0),
        mock.create_autospec(CSVRowLogger._rewrite, side_effect=CSVRowLogger._rewrite),
    )
    monitor.rows = CountingList()
    monkeypatch.setattr("softrl.training.run.Monitor", lambda *_, **__: monitor)
    monkeypatch.setattr(CSVRowLogger, "_rewrite", rewrite)
    monitor.state_dict = lambda: {}  # a checkpoint cannot pickle the local list subclass
    assert len(read_rows(run_training("run"))) == 300
    assert monitor.rows.scan_count < 10 and rewrite.call_count < 10
