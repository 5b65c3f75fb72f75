"""Figures of a solution on a grid."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from softrl.tabular.gridworld import FLOOR, MOVES, START, WALL, GridWorld
from softrl.tabular.solvers import Solution

MAX_ARROWS_PER_SIDE = 50
ARROW_STYLE: dict[str, Any] = {"width": 0.035, "headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}


@dataclass(frozen=True, eq=False)
class Grid:
    """The two-dimensional layout of an MDP's states."""

    cells: np.ndarray  # [height, width] of map symbols, with the states in row-major order
    moves: tuple[tuple[int, int], ...] = MOVES  # each action's (row, column) step

    @classmethod
    def from_env(cls, env: gym.Env) -> Grid | None:
        """Return the layout of a GridWorld, FrozenLake or CliffWalking; None for any other task."""
        unwrapped: Any = env.unwrapped
        if isinstance(unwrapped, GridWorld):
            return cls(unwrapped.cells)
        if isinstance(unwrapped, FrozenLakeEnv):
            return cls(np.asarray(unwrapped.desc, dtype=str))
        if isinstance(unwrapped, CliffWalkingEnv):
            cells = np.full(unwrapped.shape, ".")
            cells[-1] = [START, *"C" * (unwrapped.shape[1] - 2), "G"]
            return cls(cells, MOVES[::-1])
        return None

    @property
    def actionable_mask(self) -> np.ndarray:
        """The mask of non-terminal cells, [height, width]."""
        return np.isin(self.cells, [START, *FLOOR])


def draw_solution(axes: Axes, grid: Grid, solution: Solution) -> AxesImage:
    """Draw V as a heat map, and the policy as arrows whose length is each action's probability."""
    values = np.ma.masked_array(solution.v.reshape(grid.cells.shape), ~grid.actionable_mask)
    axes.imshow(grid.cells == WALL, cmap="gray_r", vmin=-0.1, vmax=1.3)
    image = axes.imshow(values, cmap=colormaps["summer"])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if max(grid.cells.shape) > MAX_ARROWS_PER_SIDE:
        return image

    policy = solution.policy.reshape(*grid.cells.shape, -1)
    row, column, action = np.nonzero(grid.actionable_mask[..., None] & (policy > 0.01))
    down, right = 0.48 * policy[row, column, action] * np.array(grid.moves)[action].T
    axes.quiver(column, row, right, down, angles="xy", scale_units="xy", scale=1, units="x", **ARROW_STYLE)
    size = min(11, 200 / max(grid.cells.shape))
    for y, x in np.argwhere(~np.isin(grid.cells, [WALL, *FLOOR])):
        shift = 0.3 * grid.actionable_mask[y, x]  # into the corner, clear of the arrows
        axes.text(x - shift, y - shift, grid.cells[y, x], ha="center", va="center", size=size, weight="bold")
    return image


def build_solution_figure(grid: Grid, solution: Solution, title: str = "") -> Figure:
    height, width = grid.cells.shape
    figure = Figure(figsize=(8, np.clip(1 + 6.4 * height / width, 2.5, 8)), layout="compressed")
    axes = figure.subplots()
    figure.colorbar(draw_solution(axes, grid, solution), label="V(s)")
    axes.set_title(title, parse_math=False)
    return figure
