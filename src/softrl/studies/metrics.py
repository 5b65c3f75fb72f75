"""Reads a run's metrics.csv, which the run may still be writing."""

import re
from dataclasses import dataclass
from pathlib import Path

from softrl.errors import SoftRLError
from softrl.studies.csv_files import Table

STEP, STOPPED_EARLY = "env_step", "stopped_early"
TAIL_BYTES = 20_000

# A row that has the return but not the success rate had no successful episode.
RETURN_METRICS = {"eval/is_success": "eval/return", "train/is_success": "train/return"}


@dataclass(frozen=True)
class Series:
    values: dict[int, float]  # by step
    implicit_zeros: dict[int, float]  # the rows that count as 0 if the task reports this metric
    last_step: int  # of any metric
    stopped_early: bool = False


def read_series(directory: Path, metric: str, final_step: int) -> Series:
    """Read one column. `final_step` is the step at which the run is finished."""
    file = directory / "metrics.csv"
    if not file.exists():
        return Series({}, {}, 0)
    return_metric = RETURN_METRICS.get(metric, metric)
    table = Table(file, [STEP], [metric, return_metric, STOPPED_EARLY])
    if _is_last_row_incomplete(table, metric, final_step):
        table.rows.pop()

    values: dict[int, float] = {}
    implicit_zeros, last_step = {}, 0
    for row in table.rows:
        step = table.parse_step(row, STEP)
        last_step = max(last_step, step)
        if metric in row.cells:
            value = table.parse_number(row, metric)
            if step in values and values[step] != value:
                raise table.build_error(row, STEP, f"an earlier row has this step and another {metric}")
            values[step] = value
        elif return_metric in row.cells:
            implicit_zeros[step] = 0.0
    return Series(values, implicit_zeros, last_step, any(STOPPED_EARLY in row.cells for row in table.rows))


def read_last_step(directory: Path) -> int:
    """Return the last logged step, or 0. For a file in softrl's own layout, this takes constant time."""
    if not (file := directory / "metrics.csv").exists():
        return 0
    if not _has_original_layout(file):
        try:
            return read_series(directory, STEP, 0).last_step
        except SoftRLError:  # resuming the run rewrites the file
            return 0
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - TAIL_BYTES, 0))
        return max(map(int, re.findall(rb"\n(\d+),.*(?=\n)", stream.read())), default=0)


def _is_last_row_incomplete(table: Table, metric: str, final_step: int) -> bool:
    """A row without a line ending is either partly written, or from an editor that omits the last one."""
    if not table.is_last_row_unterminated:
        return False
    row = table.rows[-1]
    if row.cell_count < len(table.header):
        return True
    if table.header[-1] != metric.casefold() or not _has_original_layout(table.file):
        return False  # a delimiter follows the value, or another program saved the file
    if table.parse_step(row, STEP) >= final_step:
        raise SoftRLError(
            f"{table.file}, line {row.line_number} has no line ending, so its {metric} may be truncated. "
            "If the run is still writing, retry. If the value is complete, add a line ending."
        )
    return True


def _has_original_layout(file: Path) -> bool:
    with file.open("rb") as stream:
        header = stream.readline()
    return header.startswith(b"env_step,updates") and header.endswith(b"\r\n")
