"""Writes the files of runs without training, and parses the table that `softrl plot` prints."""

from functools import cache
from pathlib import Path

from softrl.cli import main
from softrl.config.yaml_files import format_yaml
from softrl.training import compose


@cache
def format_config(*overrides):
    return format_yaml(compose(["steps=200", *overrides]).model_dump(mode="json"))


def write_run(name, returns, *overrides):
    """Write a run of 200 steps that is evaluated every 100, and return its directory."""
    directory = Path("runs", name)
    directory.mkdir(parents=True)
    (directory / "config.yaml").write_text(format_config(*overrides))
    rows = "".join(f"{100 * index},{value}\n" for index, value in enumerate(returns, start=1))
    (directory / "metrics.csv").write_text(f"env_step,eval/return\n{rows}")
    return directory


def parse_table(output):
    return [line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("|")][2:]


def plot_table(capsys, *options):
    main(["plot", "runs", *options])
    return parse_table(capsys.readouterr().out)
