"""Existing files, full disks and locks in a run directory."""

import errno
import fcntl
import multiprocessing
import os
import resource
import socket
import time
from pathlib import Path

import pytest

from softrl.errors import SoftRLError
from softrl.training import lock
from softrl.training.lock import LeaseLostError, lock_run_directory
from tests.helpers import read_files, read_rows, run_training


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"unrelated")
    return path


@pytest.mark.parametrize(
    "name", ["curves.png", "provenance.yaml", "videos/step-100.mp4", "checkpoints/my-experience-1-rank0.pt"]
)
def test_existing_file_is_not_overwritten(name):
    path = create_file(Path("run", name))
    with pytest.raises(SoftRLError, match=f"has {name} .* run_dir"):
        run_training("run")
    assert read_files("run") == {path: b"unrelated"}


def test_run_starts_beside_other_files_and_an_incomplete_first_save():
    create_file(Path("run/checkpoints/experience-0-0-rank0.pt"))
    notes = create_file(Path("run/notes.txt"))
    assert (
        read_rows(run_training("run", "steps=10"))[-1]["env_step"] == 10
        and notes.read_bytes() == b"unrelated"
    )


def test_full_disk_is_rejected_before_wandb_starts():
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, original_limits[1]))
    try:
        with pytest.raises(SoftRLError, match=r"Cannot write to run_dir=run: .* Free disk space"):
            run_training("run", "wandb.mode=offline")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert not read_files("run")


@pytest.fixture
def no_flock(monkeypatch, request):
    def fail(*_):
        raise OSError(getattr(request, "param", errno.ENOSYS), "flock is unsupported")

    monkeypatch.setattr(fcntl, "flock", fail)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    monkeypatch.setattr(lock, "LOCK_TIMEOUT_SECONDS", 0.2)


def exit_holding_lock(hostname):
    socket.gethostname = lambda: hostname
    with lock_run_directory(Path("run")):
        os._exit(0)


@pytest.mark.parametrize(
    ("no_flock", "hostname"),
    [(errno.ENOSYS, "other-node"), (errno.ENOLCK, socket.gethostname())],
    ids=["other-host", "same-host"],
    indirect=["no_flock"],
)
def test_lock_of_dead_holder_is_acquired_without_flock(no_flock, hostname):
    holder = multiprocessing.get_context("fork").Process(target=exit_holding_lock, args=(hostname,))
    holder.start()
    holder.join()
    stale_marker = Path("run/.lease").read_text()
    assert hostname in stale_marker
    with lock_run_directory(Path("run")):
        assert Path("run/.lease").read_text() != stale_marker


def test_lock_of_live_holder_is_kept_without_flock(no_flock):
    with (
        lock_run_directory(Path("run")),
        pytest.raises(SoftRLError, match="Another process"),
        lock_run_directory(Path("run")),
    ):
        pass


def test_holder_stops_after_losing_its_lease(no_flock):
    with pytest.raises(LeaseLostError, match="run_dir"), lock_run_directory(Path("run")):
        Path("run/.lease").unlink()
        for _ in range(500):
            time.sleep(0.02)
