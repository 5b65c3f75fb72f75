"""A gridworld defined by a text map."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from softrl.errors import SoftRLError, require_memory
from softrl.tabular.checks import validate_number
from softrl.tabular.env import MDPEnv
from softrl.tabular.mdp import MDP

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # (row, column): left, down, right, up, as in FrozenLake
START, WALL, FLOOR = "S", "#", ".F"
EXITS = {"G": 1.0, "g": 0.1, "H": 0.0, "X": -1.0}
DEFAULT_MAP = """
    S.....
    .##.X.
    ......
    .X.##.
    .....G
"""
BYTES_PER_CELL = 1_000


class GridWorld(MDPEnv):
    """Navigate from `S` to an exit. The observation is row·width + column.

    Args:
        map: text with one line per row, or a list of rows. `.` is floor, `#` a wall, and `S` a start;
            without one, an episode starts on any floor.
        map_file: a file to read the map from instead.
        slip: the probability of moving at a right angle to the chosen direction, half to each side.
        step_reward: the reward added on every step.
        exits: additions and changes to `EXITS`, the symbols that end an episode and their rewards.
        gamma: the discount of `self.mdp`. It has no effect on the steps.
    """

    def __init__(
        self,
        map: str | Sequence[str] | None = None,
        map_file: str | Path | None = None,
        slip: float = 0.0,
        step_reward: float = -0.04,
        exits: Mapping[str, float] | None = None,
        gamma: float = 0.99,
    ) -> None:
        if map is not None and map_file is not None:
            raise SoftRLError("Set map or map_file, not both.")
        slip = validate_number(slip, "slip", "between 0 and 1", lambda value: 0 <= value <= 1)
        step_reward = validate_number(step_reward, "step_reward", "a finite number", math.isfinite)
        exits = {**EXITS, **(exits or {})}
        if map_file is not None:
            map = _read_map(Path(map_file))
        self.cells = parse_map(DEFAULT_MAP if map is None else map, exits)

        cells = self.cells.ravel()
        self._arrival_rewards = np.full(cells.size, step_reward)
        for symbol, exit_reward in exits.items():
            if not isinstance(symbol, str) or len(symbol) != 1 or symbol in START + WALL + FLOOR:
                raise SoftRLError(f"An exit needs one character that has no other meaning, not {symbol!r}.")
            exit_reward = validate_number(
                exit_reward, f"The reward of exit {symbol}", "a finite number", math.isfinite
            )
            self._arrival_rewards[cells == symbol] += exit_reward

        terminal = np.isin(cells, [WALL, *exits])  # walls keep their state indices but are never entered
        start = cells == START if START in cells else ~terminal
        if not start.any():
            raise SoftRLError("The map has no cell to start on. Add an S.")
        transitions = _build_transitions(self.cells == WALL, slip)
        rewards = (transitions @ self._arrival_rewards).reshape(-1, len(MOVES))
        super().__init__(MDP(transitions, rewards, gamma, terminal, start / start.sum()))

    def reward(self, state: int, action: int, successor: int) -> float:
        return float(self._arrival_rewards[successor])


def parse_map(map: str | Sequence[str], exits: Mapping[str, float] = EXITS) -> np.ndarray:
    """Return the map's characters, [height, width], ignoring blank lines, indentation and trailing spaces."""
    if not isinstance(map, Sequence) or not all(isinstance(row, str) for row in map[:1]):
        raise SoftRLError(f"map must be text or a list of rows of text, not {map!r}.")
    lines = map.splitlines() if isinstance(map, str) else [str(row) for row in map]
    size = sum(len(line) for line in lines)
    require_memory(BYTES_PER_CELL * size, f"A gridworld of {size:,} cells", "Use a smaller map.")

    lines = textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")
    rows = {line: row for line, row in enumerate(lines, start=1) if row}
    if not rows:
        raise SoftRLError("The map is empty.")
    symbols = [*START, *FLOOR, *WALL, *exits]
    width = len(next(iter(rows.values())))
    for line, row in rows.items():
        if unknown := set(row).difference(symbols):
            raise SoftRLError(
                f"Line {line} of the map has the unknown symbol {min(unknown, key=row.index)!r}. "
                f"Write one character per cell, without spaces, from: {' '.join(str(s) for s in symbols)}"
            )
        if len(row) != width:
            raise SoftRLError(f"Line {line} of the map has {len(row)} cells, but its first row has {width}.")
    return np.array(list(rows.values())).view("U1").reshape(len(rows), width)


def _read_map(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SoftRLError(f"Cannot read the map {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SoftRLError(f"The map {path} is not UTF-8 text. Save it as UTF-8.") from error


def _build_transitions(walls: np.ndarray, slip: float) -> sparse.csr_array:
    """Return P(s′|s,a) as [S·4,S]. A move into a wall or off the edge leaves the state unchanged."""
    height, width = walls.shape
    states = np.arange(walls.size, dtype=sparse.get_index_dtype(maxval=12 * walls.size)).reshape(walls.shape)
    padded_states = np.pad(np.where(walls, -1, states), 1, constant_values=-1)
    neighbors = np.stack(
        [padded_states[1 + down :, 1 + right :][:height, :width] for down, right in MOVES], axis=-1
    )
    destinations = np.where(neighbors >= 0, neighbors, states[..., None])  # [height, width, direction]

    directions = (np.arange(4)[:, None] + np.arange(-1, 2)) % 4  # [action, (side, ahead, other side)]
    successors = destinations[..., directions].ravel()
    probabilities = np.tile([slip / 2, 1 - slip, slip / 2], 4 * walls.size)
    row_starts = np.arange(0, successors.size + 1, 3, dtype=states.dtype)
    return sparse.csr_array((probabilities, successors, row_starts), shape=(4 * walls.size, walls.size))
