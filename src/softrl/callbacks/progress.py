"""Lightning's progress bar, counting environment steps."""

import os
import sys
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.callbacks.progress.tqdm_progress import Tqdm

SHOWN_METRICS = {"return": "eval/return", "train": "train/return", "entropy": "policy/entropy"}


def has_terminal() -> bool:
    return (
        sys.stdout.isatty() and os.get_terminal_size(sys.stdout.fileno()).columns > 0
    )  # some report no size


class StepProgressBar(TQDMProgressBar):
    BAR_FORMAT = (
        "{percentage:3.0f}%|{bar}| {n:,}/{total:,} steps, {remaining} left, {rate_noinv_fmt}{postfix}"
    )

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        pass  # the inherited hook would count batches

    def init_train_tqdm(self) -> Tqdm:
        self.schedule = self.trainer.datamodule.schedule  # type: ignore[attr-defined]
        steps = {"initial": self.schedule.env_step, "total": self.schedule.last_step}
        layout = {"bar_format": self.BAR_FORMAT, "unit": "", "dynamic_ncols": True, "file": sys.stdout}
        return Tqdm(disable=self.is_disabled, smoothing=0.1, **steps, **layout)

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    def on_train_batch_end(self, trainer: Trainer, agent: Any, *_: Any) -> None:
        self.train_progress_bar.set_postfix(self.get_metrics(trainer, agent), refresh=False)
        self.train_progress_bar.update(self.schedule.env_step - self.train_progress_bar.n)

    def get_metrics(self, trainer: Trainer, agent: Any) -> dict[str, Any]:
        metrics = trainer.callback_metrics
        shown = {label: float(metrics[name]) for label, name in SHOWN_METRICS.items() if name in metrics}
        return shown | trainer.progress_bar_metrics

    def on_exception(self, trainer: Trainer, agent: Any, exception: BaseException) -> None:
        if hasattr(self, "schedule"):
            self.train_progress_bar.close()
