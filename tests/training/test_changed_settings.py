"""A run that is resumed, evaluated or reused after its environment or settings have changed."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box

from softrl.checkpoint_files import read_checkpoint
from softrl.cli import main
from softrl.errors import SoftRLError
from tests.helpers import TINY, assert_same_run, read_files, read_metric, run_training, run_until_update
from tests.tasks import Counter

COUNTER = ["env.id=tests.tasks:Counter-v0", "env.kwargs.limit=30"]


@pytest.mark.parametrize(
    ("name", "space", "message"),
    [
        ("action_space", Box(-10, 10, (1,)), r"action space differs.*Box\(-1\.0, 1\.0.*Box\(-10\.0, 10\.0"),
        ("observation_space", Box(0, 99, (1,), np.float64), r"observation space differs.*inf.*99"),
    ],
)
def test_a_changed_space_is_rejected_and_both_are_shown(monkeypatch, name, space, message):
    before = read_files(run_training("run", *COUNTER, "steps=10"))
    monkeypatch.setattr(Counter, name, space)
    commands = [["evaluate", "run", "--trust"], ["train", *TINY, *COUNTER, "run_dir=run"]]
    for command in (*commands, ["train", *TINY, *COUNTER, "init_from=run", "run_dir=new"]):
        with pytest.raises(SystemExit, match=message):
            main(command)
    assert read_files("run") == before and not Path("new").exists()


def test_returns_under_an_earlier_evaluation_protocol_are_kept_apart():
    run_training("run", *COUNTER, "steps=100")
    run_training("run", *COUNTER, "steps=200", "eval.max_steps=5")
    assert read_metric("run", "eval/return") == {200: 5}
    assert read_metric("run", "eval_until_100/return") == {100: 30}
    assert read_checkpoint("run/checkpoints/best.ckpt")["run"]["eval/return"] == 5


def test_a_finished_run_is_not_reported_under_other_evaluation_settings():
    Path("study.yaml").write_text("{title: T, seeds: 1, agents: {a: {}}, tasks: {t: {}}}")
    before = read_files(run_training("out/t/a/seed-0", "steps=100"))
    with pytest.raises(SoftRLError, match=r"eval\.max_steps: None in the run, 20 now"):
        run_training("out/t/a/seed-0", "steps=100", "eval.max_steps=20")
    with pytest.raises(SystemExit, match=r"eval\.sample: False in the run, True now"):
        main(["reproduce", ".", *TINY, "steps=100", "eval.sample=true", "--out", "out"])
    assert read_files("out/t/a/seed-0") == before


def test_an_extended_run_keeps_its_automatic_evaluation_interval():
    for steps in (40, 100):
        run_training("run", *COUNTER, "eval.every=auto", f"steps={steps}")
    assert list(read_metric("run", "eval/return")) == list(range(2, 101, 2))


@pytest.mark.filterwarnings("ignore:.*fp16 is not supported on CPU")
def test_16_mixed_resumes_on_a_cpu():
    settings = ["trainer.precision=16-mixed", "steps=130"]
    run_until_update(10, "resumed", *settings)
    assert_same_run(run_training("resumed", *settings), run_training("uninterrupted", *settings))


def test_a_run_without_rows_is_finished_when_steps_is_lowered_below_its_checkpoint(capsys):
    settings = ["log_every=1000", "eval.every=0"]
    run_until_update(20, "run", *settings)
    run_training("run", *settings, "steps=50")
    assert "This run is finished, at 120 steps" in capsys.readouterr().out
