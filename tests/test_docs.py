"""The code examples in the docs run, and their relative links resolve."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import softrl
from softrl.agents import Agent
from softrl.cli import main
from softrl.config.reference import format_reference
from softrl.data import Batch
from softrl.studies.study import expand_study
from softrl.training import compose
from tests.helpers import ROOT, TINY, read_code_blocks, start_command, wait_for_exit

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("experiments/*/README.md")]


def write_example_files(page):
    """Write each code block of `page` that follows a line "`name`:" to the file `name`."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for name, content in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", text, re.S | re.M):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")


def read_commands(page):
    lines = [
        shlex.split(line, comments=True)
        for block in read_code_blocks(page, "sh")
        for line in block.splitlines()
    ]
    return [arguments[1:] + TINY * (arguments[1] == "train") for arguments in lines]


def test_readme_example_runs(monkeypatch):
    monkeypatch.setattr(
        "softrl.training.compose", lambda overrides: compose([*overrides, *TINY, "steps=110"])
    )
    Path("example.py").write_text(*read_code_blocks("../README.md", "python"))
    assert runpy.run_path("example.py")["action"].shape == (1,)


def test_variant_example_runs_from_user_directory():
    write_example_files("variants.md")
    train_output, evaluate_output = (
        wait_for_exit(start_command(*command)) for command in read_commands("variants.md")
    )
    assert "Finished 300 steps" in train_output and "pessimistic on Pendulum-v1" in evaluate_output


@pytest.mark.parametrize("page", ["networks.md", "optimization.md"])
def test_network_and_optimization_examples_run(monkeypatch, tmp_path, page):
    write_example_files(page)
    monkeypatch.syspath_prepend(tmp_path)
    for command in read_commands(page):
        main(command + ["steps=102", "eval.max_steps=2", "agent.critic_hidden=[8]"] * (command[0] == "train"))
    assert len(list(Path("runs").glob("*/curves.png"))) == {"networks.md": 2, "optimization.md": 4}[page]


def test_data_examples_run(monkeypatch, tmp_path):
    write_example_files("data.md")
    monkeypatch.syspath_prepend(tmp_path)
    for command in read_commands("data.md"):
        main([*command, "steps=104", "eval.max_steps=2"])
    assert len(list(Path("runs").glob("*/curves.png"))) == 4


def test_variant_example_imports_inside_package():
    write_example_files("variants.md")
    agents = shutil.copytree(ROOT / "src/softrl", Path("fork/softrl")) / "agents"
    shutil.copy("pessimistic.py", agents)
    exports = agents / "__init__.py"
    exports.write_text("from softrl.agents.pessimistic import PessimisticSAC\n" + exports.read_text())
    subprocess.run([sys.executable, "-c", "from softrl.agents import PessimisticSAC"], cwd="fork", check=True)


def test_custom_environment_example_runs(capsys, monkeypatch, tmp_path):
    write_example_files("environments.md")
    monkeypatch.syspath_prepend(tmp_path)
    for command in read_commands("environments.md"):
        main(command)
    assert "eval/distance" in capsys.readouterr().out and Path("reach.mp4").stat().st_size > 0
    assert abs(runpy.run_path("deploy.py")["action"]) <= 0.2


def test_plain_trainer_example_runs():
    write_example_files("lightning.md")
    assert runpy.run_path("plain.py")["agent"].updates == 500


def test_callback_and_logger_examples_run():
    for command in read_commands("lightning.md"):
        main([*command, "steps=110"])
    assert len(list(Path("runs").glob("*/curves.png"))) == 3 and list(
        Path("runs").glob("*/tensorboard/events.*")
    )


def test_population_examples_run(capsys):
    for command in read_commands("populations.md"):
        main([*command, *["steps=105", "eval.max_steps=5"] * (command[0] == "train")])
    output = capsys.readouterr().out
    assert "Trained 3 runs together" in output and "Trained 4 runs together" in output


def test_report_examples_run_on_the_stored_results(monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "experiments/sac_reference", "study"))
    _, *commands = read_commands("reports.md")
    for command in commands:
        main(command)
    assert "Walker2d-v5" in Path("scores.tex").read_text(encoding="utf-8")
    assert {"curves.pdf", "aggregate.pdf"} == {path.name for path in Path().glob("*.pdf")}


def test_the_settings_reference_is_current():
    assert (ROOT / "docs/settings-reference.md").read_text(encoding="utf-8") == format_reference() + "\n"


def test_the_api_page_covers_every_batch_field_and_exported_module():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [*Batch._fields, *softrl.nn.__all__, *Agent.__abstractmethods__]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []


def test_each_layer_imports_only_lower_layers():
    layers = [
        "commands",
        "studies",
        "training",
        "loggers",
        "callbacks",
        "config",
        "agents",
        "learning",
        "data",
        "nn",
        "envs",
    ]
    for index, layer in enumerate(layers):
        for path in (ROOT / "src/softrl" / layer).rglob("*.py"):
            imported = re.findall(r"^ *from softrl\.(\w+)", path.read_text(encoding="utf-8"), re.M)
            assert not set(imported) & set(layers[:index]), path


def test_exact_solver_examples_run():
    write_example_files("theory.md")
    for command in read_commands("theory.md"):
        main(command)
    Path("map.txt").write_text(*read_code_blocks("theory.md", "text"))
    main(["solve", "map.txt"])
    assert len(list(Path("runs").glob("*/solution.png"))) == 3
    assert runpy.run_path("exact.py")["solution"].v[1] == 0


def test_example_config_and_study_compose():
    Path("mine.yaml").write_text(*read_code_blocks("settings.md", "yaml"))
    assert compose([], Path("mine.yaml")).steps == 300_000
    Path("study.yaml").write_text(*read_code_blocks("studies.md", "yaml"))
    _, jobs = expand_study(Path(), {}, Path())
    assert [job.config.agent["temperature"] for job in jobs] == ["auto"] * 3 + [0.2] * 3 + ["auto"] * 5 + [
        0.1
    ] * 5


def list_anchors(page):
    """Return the anchors that GitHub derives from the headings of `page`."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.+)", text, re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    return anchor in list_anchors(target / "README.md" if target.is_dir() else target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    pattern = r'(?:\]\(|^\[\w+\]: |\b(?:href|src)=")([^)"\s]+)'
    links = re.findall(pattern, page.read_text(encoding="utf-8"), re.M)
    assert [link for link in links if "://" not in link and not is_valid_link(page, link)] == []


def test_link_check_rejects_a_missing_file_or_anchor():
    links = ["docs/runs.md#stop-and-resume", "#limits", "docs/runs.md#missing", "#missing", "missing.md"]
    assert [link for link in links if is_valid_link(ROOT / "README.md", link)] == links[:2]
