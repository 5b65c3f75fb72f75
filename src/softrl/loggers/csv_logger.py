"""metrics.csv: one line per row, with an empty cell where a metric has no value."""

import csv
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from softrl.errors import SoftRLError
from softrl.files import write_atomically
from softrl.loggers.row_logger import RowLogger

LEADING_COLUMNS = ("env_step", "updates")


class CSVRowLogger(RowLogger, Callback):
    """As a callback, it resets the file to the checkpoint's `rows` when training starts."""

    def __init__(self, path: Path, rows: list[dict[str, float]]) -> None:
        super().__init__()
        self.path, self.rows = path, list(rows)

    def on_train_epoch_start(self, trainer: Trainer, agent: Any) -> None:
        if trainer.is_global_zero:
            self._rewrite()

    def log_row(self, row: dict[str, float]) -> None:
        self.rows.append(row)
        if not row.keys() <= set(self.columns):
            return self._rewrite()
        try:
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self.columns).writerow(row)
        except OSError as error:
            raise SoftRLError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _rewrite(self) -> None:
        self.columns = [*LEADING_COLUMNS, *sorted(set().union(*self.rows).difference(LEADING_COLUMNS))]
        with write_atomically(self.path) as path, path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.columns)
            writer.writeheader()
            writer.writerows(self.rows)
