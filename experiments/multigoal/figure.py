"""Draw figure 1 of arXiv 1702.08165 for each run, and print the fraction of episodes at each goal.

python experiments/multigoal/figure.py runs/multigoal
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib import rcParams
from matplotlib.figure import Figure

import softrl
from softrl.envs import get_env_factory
from softrl.envs.multigoal import GOALS
from softrl.envs.rollouts import evaluate
from softrl.studies.theme import COLORS, PAGE_WIDTH_INCHES, RC_PARAMS

ENV_FACTORY = get_env_factory("softrl/MultiGoal-v0")
STATES = [(-2, 0), (0, 0), (2.5, 2.5)]
EPISODE_COUNT = 1_000


def draw_trajectories(axes, agent) -> None:
    for episode in evaluate(agent, ENV_FACTORY, range(40), sample=True, recorded_bytes=10_000):
        axes.plot(*episode.trajectory.obs.T, color=COLORS[0], linewidth=0.4)
    axes.plot(*GOALS.T, "*", color=COLORS[1], markersize=8)
    axes.set(xlim=(-7, 7), ylim=(-7, 7), xlabel="x", ylabel="y", aspect="equal")


def draw_q(axes, agent, state) -> None:
    grid = torch.linspace(-1, 1, 50)
    actions, obs = torch.cartesian_prod(grid, grid), np.float32([state])
    with torch.no_grad():
        q = agent.q(torch.from_numpy(obs).expand(len(actions), -1), actions)
    axes.contourf(grid, grid, q.view(50, 50).T, levels=20, cmap="cividis")
    axes.plot(*agent.act_batch(obs.repeat(100, axis=0)).T, "o", color="black", markersize=1)
    axes.set(title=f"Q at {state}".replace("-", "−"), xlabel="Action x", ylabel="Action y", aspect="equal")
    axes.set(xticks=(-1, 0, 1), yticks=(-1, 0, 1))


if __name__ == "__main__":
    runs = sorted(file.parent for file in Path(sys.argv[1]).rglob("metrics.csv"))
    rcParams.update(RC_PARAMS | {"axes.grid": False})
    figure = Figure(figsize=(PAGE_WIDTH_INCHES, 1.9 * len(runs)), layout="constrained")
    for run, (left, *others) in zip(runs, figure.subplots(len(runs), 4, squeeze=False), strict=True):
        agent = softrl.load(run)
        episodes = evaluate(agent, ENV_FACTORY, range(EPISODE_COUNT), sample=True, info_keys=["goal"])
        reached_goals = [int(episode.info["goal"]) for episode in episodes if episode.info["is_success"]]
        print(
            run.name, *(f"{count / EPISODE_COUNT:.1%}" for count in np.bincount(reached_goals, minlength=4))
        )
        draw_trajectories(left, agent)
        left.set_title(run.name.replace("seed-", "Seed "))
        for axes, state in zip(others, STATES, strict=True):
            draw_q(axes, agent, state)
    figure.savefig(Path(__file__).with_name("figure.png"))
