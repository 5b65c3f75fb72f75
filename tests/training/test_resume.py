"""Resuming a run within the test process. test_processes.py covers SIGKILL."""

import resource
import signal
from pathlib import Path

import pytest

from softrl.checkpoint_files import read_checkpoint
from softrl.errors import SoftRLError
from softrl.training import compose, train
from softrl.training.lock import lock_run_directory
from tests.helpers import (
    are_state_dicts_equal,
    assert_same_run,
    read_files,
    read_metric,
    read_rows,
    read_state_dict,
    run_training,
    run_until_update,
)


@pytest.mark.parametrize(
    "settings",
    [
        ["env.id=Hopper-v5", "env.num_envs=4", "data.capacity=90"],
        [
            "agent=soft_dqn",
            "env.id=LunarLander-v3",
            "agent.epsilon=0.2",
            "agent.lr_half_life=50",
            "eval.max_steps=50",
        ],
        ["agent=soft_dqn", "env.id=FrozenLake-v1", "data.updates_per_step=2.5", "steps=200"],
        [
            "env.num_envs=2",
            "env.subprocess=true",
            "data.updates_per_step=0.3",
            "trainer.precision=bf16-mixed",
        ],
    ],
    ids=lambda settings: settings[1],
)
def test_run_interrupted_twice_matches_uninterrupted_run(settings):
    for update in (17, 58):
        run_until_update(update, "interrupted", *settings)
        assert read_checkpoint("interrupted")["updates"] == update
    assert_same_run(run_training("interrupted", *settings), run_training("uninterrupted", *settings))
    assert len(list(Path("interrupted/checkpoints").iterdir())) == 3


def test_run_interrupted_at_last_update_resumes_to_completion():
    run_until_update(20, "interrupted", "data.updates_per_step=0.1", "steps=305")
    assert_same_run(
        *(
            run_training(name, "data.updates_per_step=0.1", "steps=305")
            for name in ("interrupted", "uninterrupted")
        )
    )


def test_finished_run_is_reported_and_extended_by_more_steps(capsys):
    before = read_files(run_training("run", "steps=200"))
    run_training("run", "steps=200")
    assert "is finished" in capsys.readouterr().out and read_files("run") == before
    assert_same_run(run_training("run"), run_training("uninterrupted"))


def test_moved_run_resumes_from_its_config():
    run_until_update(20, "run", "agent=soft_dqn")
    Path("run").rename("moved")
    assert_same_run(
        train(compose(["run_dir=moved"], Path("moved/config.yaml"))),
        run_training("uninterrupted", "agent=soft_dqn"),
    )


@pytest.mark.parametrize(
    "change",
    [
        "seed=1",
        "agent.lr=0.1",
        "env.kwargs.g=5",
        "env.num_envs=2",
        "data.n_step=2",
        "trainer.precision=bf16-mixed",
    ],
)
def test_changed_experiment_setting_is_rejected_without_modifying_files(change):
    before = read_files(run_training("run", "steps=10"))
    with pytest.raises(SoftRLError, match=change.partition("=")[0]):
        run_training("run", change)
    assert read_files("run") == before


def test_changed_world_size_is_rejected():
    before = read_files(run_training("run", "steps=10"))
    with pytest.raises(SoftRLError, match="world size 1"):
        run_training("run", "trainer.devices=2")
    assert read_files("run") == before


def test_resume_accepts_hardware_and_logging_changes_and_keeps_precision():
    run_until_update(20, "run", "trainer.precision=bf16-mixed")
    run_training(
        "run",
        "log_every=7",
        "eval.episodes=2",
        "checkpoint.every_seconds=9",
        "wandb.group=x",
        "env.subprocess=true",
    )
    assert are_state_dicts_equal(
        read_state_dict("run"), read_state_dict(run_training("uninterrupted", "trainer.precision=bf16-mixed"))
    )


def test_metrics_and_best_checkpoint_roll_back_to_resumed_step():
    run_until_update(20, "run", "eval.every=150")
    earlier_files = read_files("run/checkpoints")
    run_training("run", "eval.every=150")
    for path, data in earlier_files.items():  # as if the later saves had never happened
        path.write_bytes(data)
    run_until_update(21, "run", "eval.every=150")
    assert read_rows("run")[-1]["env_step"] == 100 and not Path("run/checkpoints/best.ckpt").exists()


def test_an_environment_that_cannot_be_replayed_starts_a_new_episode(caplog):
    task = ["env.id=tests.tasks:Unrepeatable-v0", "eval.every=0"]
    run_until_update(20, "run", *task)
    assert read_metric(run_training("run", *task), "updates")[300] == 200
    assert "Environment 0 did not replay exactly" in caplog.text


@pytest.mark.parametrize("pattern", ["last.ckpt", "experience-*"])
@pytest.mark.parametrize("corruption", ["truncated", "emptied", "flipped", "removed"])
def test_corrupt_checkpoint_raises_without_restarting_run(pattern, corruption):
    (path,) = (run_training("run", "steps=100") / "checkpoints").glob(pattern)
    data = bytearray(path.read_bytes())
    data[200] ^= 1
    path.write_bytes({"truncated": data[:-100], "flipped": data}.get(corruption, b""))
    if corruption == "removed":
        path.unlink()
    before = read_files("run")
    with pytest.raises(SoftRLError, match=path.name):
        run_training("run")
    assert read_files("run") == before


@pytest.mark.parametrize("limit", [18_000, 40_000], ids=["experience", "last.ckpt"])
def test_failed_save_preserves_previous_checkpoint(limit):
    run_until_update(20, "run")
    original_limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (limit, original_limits[1])
    )  # writes fail part-way, as on a full disk
    try:
        with pytest.raises(SoftRLError, match=r"Cannot write .*(experience|last)"):
            run_training("run", "checkpoint.every_seconds=0", "eval.every=0")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert_same_run(run_training("run"), run_training("uninterrupted"))


def test_locked_run_directory_rejects_second_writer():
    with lock_run_directory(Path("run")), pytest.raises(SoftRLError, match="Another process"):
        run_training("run")
