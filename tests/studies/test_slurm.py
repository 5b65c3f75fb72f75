"""The tests marked `slurm` submit real jobs. They need a test cluster: see docs/studies.md."""

import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from softrl.cli import main
from softrl.studies.metrics import read_last_step
from tests.helpers import TINY, assert_same_run, run_training, start_command, wait_for_exit, wait_until

OUT = Path("out $(touch pwned); x")
VALID_RUN = OUT / "good/sac/seed-0"


@pytest.fixture(autouse=True)
def study(isolate_working_directory_and_seed):
    tasks = {"good": {}, "bad": {"env.id": "CartPole-v1"}}
    Path("study.yaml").write_text(
        yaml.dump({"title": "T", "seeds": 1, "agents": {"sac": {}}, "tasks": tasks})
    )


def build_arguments(*arguments):
    return ["reproduce", ".", *TINY, "--out", str(OUT), *arguments]


def test_a_dry_run_shows_the_request_and_writes_nothing(capsys):
    options = [
        "--partition",
        "gpu",
        "--account",
        "lab",
        "--time",
        "1-02:30:00",
        "--memory",
        "8G",
        "--gpus",
        "2",
    ]
    main(build_arguments(*options, "--dry-run", "trainer.devices=2", "threads=3"))
    request = "--partition=gpu --account=lab --time=1590 --mem=8G --cpus-per-task=6 --gres=gpu:2"
    assert request in capsys.readouterr().out and not OUT.exists()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("partition", "a\n#SBATCH --qos=x"),
        ("account", "$(id)"),
        ("time", "12:30"),
        ("time", "1"),
        ("memory", "8"),
    ],
)
def test_an_invalid_resource_request_is_rejected_by_name(option, value):
    with pytest.raises(SystemExit, match=rf"slurm\.{option}="):
        main(build_arguments(f"--{option}", value, "--dry-run"))


def test_without_slurm_nothing_runs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match="needs sbatch"):
        main(build_arguments("--slurm"))
    assert not OUT.exists()


@pytest.mark.slurm
def test_a_study_is_submitted_once_and_reports_its_failure():
    first = start_command(*build_arguments("--slurm", "steps=3000"))
    wait_until(lambda: read_last_step(VALID_RUN) > 0, first)
    first.send_signal(signal.SIGINT)
    assert "The jobs are still in Slurm's queue" in wait_for_exit(first, 130)
    second = wait_for_exit(start_command(*build_arguments("--slurm", "steps=3000")), 1)
    assert "bad, sac, seed 0: Error: SAC cannot act" in second and (OUT / "curves.png").is_file()
    assert VALID_RUN.with_suffix(".log").read_text().count("Submitted as") == 1
    assert_same_run(VALID_RUN, run_training("uninterrupted", "steps=3000"))
    assert not Path("pwned").exists()


def preempt_job(job_id):
    cores = subprocess.check_output(["sinfo", "--noheader", "--format=%c", "--partition=high"], text=True)
    subprocess.run(
        ["srun", "--partition=high", f"--cpus-per-task={int(cores)}", "--mem=1G", "true"], check=True
    )


def send_time_limit_signal(job_id):
    """Send the signal that Slurm sends before a time limit."""
    subprocess.run(["scancel", "--signal=USR2", job_id], check=True)


@pytest.mark.slurm
@pytest.mark.parametrize("interrupt", [preempt_job, send_time_limit_signal])
def test_a_requeued_run_matches_an_uninterrupted_run(interrupt):
    process = start_command(*build_arguments("--slurm", "steps=3000", "tasks=good"))
    wait_until(lambda: read_last_step(VALID_RUN) > 150, process)
    interrupt(VALID_RUN.with_suffix(".slurm").read_text())
    wait_for_exit(process)
    log = VALID_RUN.with_suffix(".log").read_text()
    assert "Stopped and saved" in log and "resuming from step" in log
    assert_same_run(VALID_RUN, run_training("uninterrupted", "steps=3000"))


@pytest.mark.slurm
def test_a_run_starts_its_own_ranks():
    wait_for_exit(start_command(*build_arguments("--slurm", "tasks=good", "trainer.devices=2")))
    assert "2 × cpu" in VALID_RUN.with_suffix(".log").read_text()


@pytest.mark.slurm
def test_a_rejected_submission_reports_slurms_error():
    assert (
        "invalid partition"
        in wait_for_exit(start_command(*build_arguments("--partition", "absent")), 1).lower()
    )
