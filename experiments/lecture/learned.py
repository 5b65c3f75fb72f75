"""The lecture's figures that train soft DQN."""

from functools import partial

import numpy as np
import torch
from lightning import Callback, Trainer
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from softrl.agents import SoftDQN
from softrl.data import ReplayDataModule
from softrl.envs import make_env
from softrl.tabular import MDP, soft_value_iteration
from softrl.training import Monitor, compose
from softrl.training.assembly import build_agent, build_data

TWO_REWARDS = {"map": "g..S........G", "step_reward": 0}  # 0.1 three steps away, and 1 nine steps away
EXPLORATION_SETTINGS = {
    "soft, α = 0.001": {"temperature": 0.001},
    "soft, α = 0.01": {"temperature": 0.01},
    "soft, α = 0.1": {"temperature": 0.1},
    "ε-greedy, ε = 0.1": {"temperature": 0, "epsilon": 0.1},
    "ε-greedy, ε from 1 to 0.1": {"temperature": 0, "epsilon": 0.1, "epsilon_decay_updates": 1_000},
}
SEED_COUNT = 8


def train_agent(agent: SoftDQN, data: ReplayDataModule, callback: Callback) -> None:
    disabled_features = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        accelerator="cpu", max_epochs=1, callbacks=[callback], enable_model_summary=False, **disabled_features
    )
    trainer.fit(agent, datamodule=data)


class QErrorRecorder(Callback):
    """Records |Q − Q*| over the non-terminal states."""

    def __init__(self, mdp: MDP, temperature: float) -> None:
        self.states, self.history = np.flatnonzero(~mdp.terminal), []
        self.exact_q = soft_value_iteration(mdp, temperature).q[self.states]

    def on_train_start(self, trainer: Trainer, agent: SoftDQN) -> None:
        agent.listeners.append(lambda *_: self.record_error(agent))

    def record_error(self, agent: SoftDQN) -> None:
        if agent.updates % 500 == 1:
            error = abs(np.array([agent.q_values(state) for state in self.states]) - self.exact_q)
            self.history.append((agent.updates, error.max(), np.median(error), error[0].max()))


def draw_q_error(figure: Figure) -> list[str]:
    """Train soft DQN at a temperature that explores every action, and at one that does not."""
    findings = []
    for axes, temperature in zip(figure.subplots(1, 2, sharey=True), (1, 0.02), strict=True):
        config = compose(["preset=soft_dqn/lecture", f"agent.temperature={temperature}", "compile=false"])
        agent = build_agent(config)
        recorder = QErrorRecorder(
            MDP.from_env(config.env.get_factory()(), config.agent["gamma"]), temperature
        )
        train_agent(agent, build_data(config, agent), recorder)
        steps, max_error, median_error, start_error = np.array(recorder.history).T
        for label, errors in (
            ("maximum over all (s,a)", max_error),
            ("median over all (s,a)", median_error),
            ("maximum in the start state", start_error),
        ):
            axes.semilogy(steps, errors, label=label)
        axes.set(title=f"Soft DQN, α = {temperature}", xlabel="Updates", ylabel="|Q − Q*|")
        axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=EngFormatter(sep=""))
        axes.label_outer()
        findings.append(
            f"Soft DQN at α = {temperature} ends {median_error[-1]:.2g} from Q* at the median pair, and "
            f"{max_error[-1]:.2g} at the worst; the largest |Q*| is {abs(recorder.exact_q).max():.2g}."
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return findings


def draw_exploration(figure: Figure) -> list[str]:
    env = partial(make_env, "softrl/GridWorld-v0", TWO_REWARDS)
    axes, findings = figure.subplots(), []
    for label, exploration in EXPLORATION_SETTINGS.items():
        curves = []
        for seed in range(SEED_COUNT):
            torch.manual_seed(seed)
            settings = {"hidden": [32], "gamma": 0.9, "lr": 3e-3, "tau": 0.05, **exploration}
            agent = SoftDQN(env().observation_space, env().action_space, compile=False, **settings)
            replay = {"warmup_steps": 0, "batch_size": 64, "updates_per_step": 0.25, "num_envs": 4}
            monitor = Monitor(log_every=400, every=400, episodes=1, max_steps=100)
            train_agent(agent, ReplayDataModule(env, agent.explore, 8_000, seed, **replay), monitor)
            curves.append([row["eval/return"] for row in monitor.rows])
        reached_far = np.array(curves) == 1
        axes.plot(
            [row["env_step"] for row in monitor.rows],
            reached_far.mean(0),
            ":" if "ε" in label else "-",
            label=label,
        )
        near_count = np.isclose(np.array(curves)[:, -1], 0.1).sum()
        findings.append(
            f"{label}: of {SEED_COUNT} seeds, {reached_far[:, -1].sum()} end at the far reward "
            f"and {near_count} at the near one."
        )
    axes.set(
        title="Greedy policies that reach the far reward",
        xlabel="Environment steps",
        ylabel="Fraction of seeds",
    )
    figure.legend(loc="outside right center")
    return findings
