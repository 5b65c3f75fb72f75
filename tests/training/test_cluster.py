"""Thread and rank counts under Lightning's launcher and under Slurm."""

import os

import pytest
import torch
from lightning import Trainer
from lightning.fabric.utilities import distributed

from softrl.errors import SoftRLError
from softrl.training import compose, hardware
from tests.helpers import TINY, read_rows, run_training

BATCH_SCRIPT = {"SLURM_JOB_NAME": "job", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
JOB_STEP = BATCH_SCRIPT | {"SLURM_STEP_ID": "0"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    return os.environ


def test_launcher_keeps_requested_thread_count(environment, monkeypatch):
    del environment["OMP_NUM_THREADS"]
    monkeypatch.setattr(distributed, "_suggested_max_num_threads", lambda _: 8)
    hardware.set_thread_count(compose(["threads=1", "trainer.devices=2"]))
    distributed._set_num_threads_if_needed(2)
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    ("variables", "devices", "expected_external_launch"),
    [
        (BATCH_SCRIPT | {"SLURM_NTASKS": "1"}, 2, False),
        (JOB_STEP | {"SLURM_NTASKS": "1"}, 2, False),
        (BATCH_SCRIPT | {"SLURM_NTASKS": "4"}, 1, False),
        (BATCH_SCRIPT | {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2"}, 2, False),
        (JOB_STEP | {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2"}, 2, True),
    ],
)
def test_world_size_under_slurm_equals_devices(environment, variables, devices, expected_external_launch):
    environment.update(variables)
    config = compose([*TINY, f"trainer.devices={devices}", "trainer.precision=32"])
    trainer = Trainer(**config.trainer | hardware.get_trainer_arguments(config, None), logger=False)
    cluster_environment = trainer._accelerator_connector.cluster_environment
    assert trainer.world_size == devices
    assert cluster_environment.creates_processes_externally == expected_external_launch


def test_one_device_trains_in_allocation_of_four_tasks(environment):
    environment.update(BATCH_SCRIPT, SLURM_NTASKS="4")
    assert read_rows(run_training("run", "steps=10"))[-1]["env_step"] == 10


@pytest.mark.parametrize(
    ("variables", "setting", "expected_options"),
    [
        (JOB_STEP | {"SLURM_NTASKS": "4"}, "trainer.devices=1", "--nodes=1 --ntasks-per-node=1"),
        (JOB_STEP | {"SLURM_NTASKS": "2"}, "trainer.devices=2", "--nodes=1 --ntasks-per-node=2"),
        (BATCH_SCRIPT | {"SLURM_NTASKS": "2"}, "trainer.num_nodes=2", "--nodes=2 --ntasks-per-node=1"),
    ],
)
def test_mismatched_slurm_tasks_are_rejected(environment, variables, setting, expected_options, tmp_path):
    environment.update(variables)
    with pytest.raises(SoftRLError, match=f"trainer.devices=.*srun {expected_options}"):
        run_training("run", setting)
    assert not (tmp_path / "run").exists()
