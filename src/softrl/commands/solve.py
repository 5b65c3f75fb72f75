"""`softrl solve`: the exact soft optimum of a tabular task, printed, saved and drawn."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from softrl.config.overrides import parse_single_overrides
from softrl.envs import make_env
from softrl.errors import SoftRLError
from softrl.tabular import MDP, Shannon, Solution, Tsallis, soft_policy_iteration, soft_value_iteration
from softrl.tabular.drawing import Grid, build_solution_figure

METHODS = {"value": soft_value_iteration, "policy": soft_policy_iteration}
REGULARIZERS = {"shannon": Shannon(), "tsallis": Tsallis()}
DIRECTIONS = {(0, -1): "left", (1, 0): "down", (0, 1): "right", (-1, 0): "up"}
MAX_ROWS, MAX_COLUMNS = 64, 12


def solve(
    task: str,
    temperature: float,
    gamma: float,
    method: str,
    regularizer: str,
    env_kwargs: list[str],
    out: Path | None,
) -> None:
    """Solve `task`, a Gymnasium id or the path of a text map, and write the result to the directory `out`."""
    path, kwargs = Path(task), parse_single_overrides(env_kwargs)
    if path.is_file() or path.suffix.lower() in (".txt", ".map"):
        name, env = path.stem, make_env("softrl/GridWorld-v0", {**kwargs, "map_file": task})
    else:
        name, env = task, make_env(task, kwargs)
    with env:
        mdp, grid = MDP.from_env(env, gamma), Grid.from_env(env)

    solution = METHODS[method](mdp, temperature, regularizer=REGULARIZERS[regularizer])

    title = f"{name}: temperature {temperature:g}, gamma {gamma:g}, {regularizer} entropy"
    out = out or Path("runs", "solve-" + re.sub(r"[^\w.-]+", "-", name))
    settings = {"temperature": temperature, "gamma": gamma, "regularizer": regularizer}
    saved_files = _save_solution(out, solution, settings, grid, title)
    print(title)
    print(
        f"{mdp.num_states:,} states, {mdp.num_actions} actions. Soft {method} iteration took "
        f"{solution.iterations:,} rounds; the last changed Q by {solution.residuals[-1]:.1e}."
    )
    print(f"\n{_format_table(mdp, solution, grid)}\n")
    print(f"Soft value at the start: {mdp.start @ solution.v:.6g}")
    print("Saved", " and ".join(str(file) for file in saved_files))


def _save_solution(
    out: Path, solution: Solution, settings: dict[str, Any], grid: Grid | None, title: str
) -> list[Path]:
    array_file, image_file = out / "solution.npz", out / "solution.png"
    try:
        out.mkdir(parents=True, exist_ok=True)
        np.savez(array_file, **vars(solution), **settings)
        if grid is None:
            return [array_file]
        build_solution_figure(grid, solution, title).savefig(image_file, dpi=120)
    except OSError as error:
        raise SoftRLError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from error
    return [array_file, image_file]


def _format_table(mdp: MDP, solution: Solution, grid: Grid | None) -> str:
    """Format each state's value and action probabilities. Beyond MAX_ROWS, omit the middle rows."""
    actions = range(min(mdp.num_actions, MAX_COLUMNS))
    names = [DIRECTIONS[grid.moves[action]] if grid else f"a={action}" for action in actions]

    def format_row(state: int) -> str:
        location = f"{state:>8}"
        if grid:
            location += "{:>6}{:>7}{:>5}".format(*divmod(state, grid.cells.shape[1]), grid.cells.flat[state])
        probabilities = "".join(f"{solution.policy[state, action]:>7.3f}" for action in actions)
        return f"{location}{solution.v[state]:>13.6g}" + ("" if mdp.terminal[state] else probabilities)

    header = f"{'state':>8}" + (f"{'row':>6}{'column':>7}{'cell':>5}" if grid else "") + f"{'value':>13}"
    header += "".join(f"{name:>7}" for name in names) + (" ..." if mdp.num_actions > MAX_COLUMNS else "")
    states = range(mdp.num_states)
    if len(states) <= MAX_ROWS:
        return "\n".join([header, *map(format_row, states)])
    omitted_rows = f"{'...':>8} {len(states) - 20:,} more states"
    return "\n".join([header, *map(format_row, states[:10]), omitted_rows, *map(format_row, states[-10:])])
