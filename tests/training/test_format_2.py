"""Stored runs of format 2. Each `expected.yaml` names the commit that wrote its run."""

import shutil
from pathlib import Path

import pytest

from softrl.config.yaml_files import read_yaml
from softrl.studies.grouping import group_runs
from softrl.studies.results import read_recorded_config
from softrl.training import compose, train
from tests.helpers import ROOT, read_rows, run_training

FORMAT_2 = ROOT / "tests/fixtures/format-2/sac"


def test_a_run_without_the_added_settings_resumes_and_shares_a_curve_with_a_new_seed():
    shutil.copytree(FORMAT_2, "runs/seed-0")
    last_row = read_rows(run_training("runs", "steps=200", "seeds=2") / "seed-0")[-1]
    expected = read_yaml(FORMAT_2 / "expected.yaml")
    assert {name: last_row[name] for name in expected} == pytest.approx(expected, rel=1e-4)

    directories = FORMAT_2, run_training("new", "steps=150", "seed=1")
    sources = group_runs({directory: read_recorded_config(directory) for directory in directories}, [])
    assert [source.label for source in sources] == ["sac", "sac"]


@pytest.mark.parametrize("name", ["shared_frames", "vector_state"])
def test_stored_replay_and_environment_state_resume_as_they_did(caplog, name):
    directory = shutil.copytree(FORMAT_2.with_name(name), Path("run"))
    last_row = read_rows(train(compose(["run_dir=run", "steps=180"], directory / "config.yaml")))[-1]
    expected = read_yaml(directory / "expected.yaml")
    assert {name: last_row[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert "new episode" not in caplog.text
