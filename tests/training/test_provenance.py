"""The commit that a run records for softrl itself."""

import json
import subprocess
from pathlib import Path

import pytest

from softrl.callbacks.provenance import get_package_commit


@pytest.fixture
def repository_commit():
    """Make the working directory a repository that contains `lib/softrl`, and return its commit."""
    Path("lib/softrl").mkdir(parents=True)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=initial"], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_a_checkout_gives_its_own_commit(repository_commit):
    assert get_package_commit(Path("lib/softrl")) == repository_commit


@pytest.mark.usefixtures("repository_commit")
@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"vcs_info": {"vcs": "git", "commit_id": "abc123"}}, "abc123"),
        ({"archive_info": {}}, None),
        (None, None),
    ],
    ids=["git URL", "wheel", "index"],
)
def test_an_installed_package_ignores_the_enclosing_repository(origin, expected):
    (record := Path("lib/softrl-0.1.0.dist-info")).mkdir()
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    assert get_package_commit(Path("lib/softrl")) == expected
