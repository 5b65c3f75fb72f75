"""Resolves `trainer.precision=auto` once for all seeds of a task and agent, whichever machines run them."""

from dataclasses import replace
from pathlib import Path

from softrl.checkpoint_files import LAST
from softrl.config.yaml_files import format_yaml, read_yaml
from softrl.files import write_atomically
from softrl.studies.results import read_recorded_config
from softrl.studies.study import Job
from softrl.training import hardware
from softrl.training.assembly import build_agent

PORTABLE_PRECISION = "32-true"


def resolve_precision(jobs: list[Job], is_local: bool) -> list[Job]:
    """Return `jobs` with an explicit precision. A run that has a checkpoint resumes at its own."""
    precisions: dict[Path, str] = {}
    resolved_jobs = []
    for job in jobs:
        if job.config.trainer["precision"] == "auto" and not (job.directory / LAST).exists():
            parent = job.directory.parent
            if parent not in precisions:
                precisions[parent] = _read_precision(parent) or _select_precision(job, is_local)
            trainer = job.config.trainer | {"precision": precisions[parent]}
            job = replace(job, config=job.config.model_copy(update={"trainer": trainer}))
        resolved_jobs.append(job)
    return resolved_jobs


def _read_precision(directory: Path) -> str | None:
    """Return the precision of a seed that has started, or else the one that an earlier command selected."""
    if started := min(directory.glob("seed-*/config.yaml"), default=None):
        return read_recorded_config(started.parent)["trainer"]["precision"]
    file = directory / "precision.yaml"
    return read_yaml(file).get("precision") if file.exists() else None


def _select_precision(job: Job, is_local: bool) -> str:
    try:  # the hardware of a cluster's nodes is unknown at submission
        precision = (
            hardware.resolve_precision(job.config, build_agent(job.config))
            if is_local
            else PORTABLE_PRECISION
        )
    except Exception:  # the job raises the same error into its own log, and the other jobs still run
        return PORTABLE_PRECISION
    with write_atomically(job.directory.with_name("precision.yaml")) as temporary_path:
        temporary_path.write_text(format_yaml({"precision": precision}), encoding="utf-8")
    return precision
