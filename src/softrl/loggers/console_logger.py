"""One line per evaluation, for output that is not a terminal."""

from softrl.callbacks.progress import SHOWN_METRICS
from softrl.loggers.row_logger import RowLogger


class ConsoleLogger(RowLogger):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps, self.latest = steps, dict[str, float]()

    def log_row(self, row: dict[str, float]) -> None:
        self.latest |= row
        if "eval/return" in row:
            values = [
                f"{label} {self.latest[name]:.5g}"
                for label, name in SHOWN_METRICS.items()
                if name in self.latest
            ]
            print(f"step {row['env_step']:,}/{self.steps:,}: {', '.join(values)}", flush=True)
