"""The base of the loggers that take only a Monitor's rows."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only


class RowLogger(Logger):
    """A direct write from another callback has no `env_step`. The Monitor adds its values to the next row."""

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return "lightning"  # by default, a `ModelCheckpoint` writes under this directory of the run

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if "env_step" in metrics:
            self.log_row(dict(metrics))

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's config is recorded when it starts."""

    @abstractmethod
    def log_row(self, row: dict[str, float]) -> None: ...
