"""The progress display for a study's local or Slurm jobs."""

from collections.abc import Iterable

from tqdm import tqdm

from softrl.studies.metrics import read_last_step
from softrl.studies.study import Job

FORMAT = "{percentage:3.0f}%|{bar}| {desc}, {remaining} left, {rate_noinv_fmt}"


class Progress:
    """Shows a progress bar on a terminal, and prints a line for each job that exits."""

    def __init__(self, jobs: list[Job]) -> None:
        self.failed: list[Job] = []
        self.steps = {job.directory: read_last_step(job.directory) for job in jobs}
        total, done = sum(job.config.steps for job in jobs), sum(self.steps.values())
        self.bar = tqdm(
            total=total, initial=done, unit=" steps", bar_format=FORMAT, smoothing=0, disable=None
        )

    def record_exit(self, job: Job, failed: bool) -> None:
        self.steps[job.directory] = read_last_step(job.directory)
        self.failed += [job] * failed
        self.bar.write(f"{job}: failed. {job.describe_failure()}" if failed else f"{job}: finished")

    def update_display(self, running: Iterable[Job], waiting: int) -> None:
        steps = {job.directory: read_last_step(job.directory) for job in running}
        self.steps |= steps
        self.bar.set_description_str(
            f"{len(steps)} running, {waiting} waiting, {len(self.failed)} failed", False
        )
        self.bar.update(min(sum(self.steps.values()), self.bar.total) - self.bar.n)
