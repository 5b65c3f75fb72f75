import sys
from pathlib import Path

import gymnasium as gym
import pytest

from softrl.config.yaml_files import read_yaml_document
from softrl.envs.source_hash import compute_environment_hash
from tests.helpers import run_training

FILES = {
    "hashed_factory.py": """import gymnasium
def create(**kwargs):
    from hashed_env import Task
    return Task(**kwargs)
gymnasium.register("Hashed-v0", create)
""",
    "hashed_env.py": """from softrl.tabular import GridWorld
from hashed_reward import compute_reward
class Task(GridWorld): ...
""",
    "hashed_reward.py": "def compute_reward(): return 10\n",
    "hashed_wrapper.py": "import gymnasium\nclass Wrapper(gymnasium.Wrapper): ...\n",
    "hashed_train_wrapper.py": "def wrap(env, table): return env\n",
    "map.txt": "S.G\n",
    "table.txt": "1\n",
    "unrelated.py": "",
}
SETTINGS = {
    "id": "hashed_factory:Hashed-v0",
    "kwargs": {"map_file": "map.txt"},
    "wrappers": ["RecordEpisodeStatistics", "hashed_wrapper.Wrapper"],
    "train_wrappers": [{"_target_": "hashed_train_wrapper.wrap", "table": "table.txt"}],
}


@pytest.fixture
def user_files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    gym.registry.pop("Hashed-v0", None)
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.mark.parametrize("name", FILES)
def test_the_hash_changes_only_with_the_environments_files(user_files, name):
    original = compute_environment_hash(SETTINGS)
    Path(name).write_text(FILES[name] + "###\n")
    assert (compute_environment_hash(SETTINGS) == original) == (name == "unrelated.py")


def test_the_hash_is_independent_of_paths(user_files):
    original = compute_environment_hash(SETTINGS)
    Path("map.txt").rename("moved.txt")
    assert compute_environment_hash(SETTINGS | {"kwargs": {"map_file": "moved.txt"}}) == original


def test_each_start_records_the_hash():
    overrides = ["agent=soft_dqn", "env.id=softrl/GridWorld-v0", "env.kwargs.map_file=map.txt"]
    for steps, layout in ((20, "S.G"), (40, "S.G"), (60, "S.X")):
        Path("map.txt").write_text(layout)
        directory = run_training("run", *overrides, f"steps={steps}")
    first, second, third = (
        start["environment_hash"] for start in read_yaml_document(directory / "provenance.yaml")
    )
    assert first == second != third
