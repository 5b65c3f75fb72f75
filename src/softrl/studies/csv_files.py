"""Reads columns from CSV files, including files that a spreadsheet or an editor has saved."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from softrl.errors import SoftRLError

DELIMITERS = ",;\t"
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+,\d+([eE][-+]?\d+)?")
_POSSIBLE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Row:
    line_number: int
    cells: dict[str, str]  # by column name, without empty cells
    cell_count: int


class Table:
    """The `required` and `optional` columns of a CSV file. Column names are case-insensitive.

    The header is the first line that has all `required` columns, and it determines the delimiter.
    """

    def __init__(self, file: Path, required: Collection[str], optional: Collection[str] = ()) -> None:
        self.file = file
        try:
            text = file.read_text(encoding="utf-8-sig")
            self._read_rows(io.StringIO(text), required, optional)
        except (OSError, UnicodeDecodeError, csv.Error) as error:
            raise SoftRLError(f"Cannot read {file} as UTF-8 CSV: {error}") from error
        last_line_number = text.count("\n") + 1
        self.is_last_row_unterminated = bool(self.rows) and self.rows[-1].line_number == last_line_number
        self._has_decimal_comma = any(
            _DECIMAL_COMMA.fullmatch(cell) and not _POSSIBLE_THOUSANDS.fullmatch(cell)
            for row in self.rows
            for cell in row.cells.values()
        )

    def parse_number(self, row: Row, column: str) -> float:
        text = row.cells.get(column, "").replace("−", "-")
        if self._has_decimal_comma:
            if "." in text:
                raise self.build_error(row, column, "other cells have a decimal comma, so remove the point")
            text = text.replace(",", ".")
        try:
            return float(text)
        except ValueError:
            problem = "expected a number, with a decimal point and without thousands separators"
            raise self.build_error(row, column, problem) from None

    def parse_step(self, row: Row, column: str) -> int:
        step = self.parse_number(row, column)
        if step < 0 or not step.is_integer() or _POSSIBLE_THOUSANDS.fullmatch(row.cells[column]):
            raise self.build_error(row, column, "expected an integer of 0 or more, without separators")
        return int(step)

    def build_error(self, row: Row, column: str, problem: str) -> SoftRLError:
        cell = row.cells.get(column, "")
        return SoftRLError(f"{self.file}, line {row.line_number}: {column}={cell!r}: {problem}.")

    def _read_rows(self, lines: io.StringIO, required: Collection[str], optional: Collection[str]) -> None:
        header_line_number, delimiter, self.header = self._find_header(lines, required)
        indices = {}
        for name in (*required, *optional):
            if self.header.count(name.casefold()) > 1:
                raise SoftRLError(f"{self.file} has more than one column named {name}.")
            if name.casefold() in self.header:
                indices[name] = self.header.index(name.casefold())

        self.rows: list[Row] = []
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            line_number = header_line_number + reader.line_num
            if "".join(cells[len(self.header) :]).strip():
                raise SoftRLError(f"{self.file}, line {line_number}: more cells than the header has columns.")
            selected = {name: cells[index].strip() for name, index in indices.items() if index < len(cells)}
            if "".join(cells).strip():
                self.rows.append(Row(line_number, {k: v for k, v in selected.items() if v}, len(cells)))

    def _find_header(self, lines: io.StringIO, required: Collection[str]) -> tuple[int, str, list[str]]:
        """Consume `lines` through the header, and return its line number, delimiter and column names."""
        missing = list(required)
        for line_number, line in enumerate(lines, start=1):
            for delimiter in DELIMITERS:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                names = [cell.strip().casefold() for cell in cells]
                missing = min(missing, [name for name in required if name not in names], key=len)
                if not missing:
                    return line_number, delimiter, names
        raise SoftRLError(
            f"{self.file} has no column {', '.join(missing)}. Expected a header with {', '.join(required)}, "
            "separated by commas, semicolons or tabs."
        )
