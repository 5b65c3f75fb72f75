"""The version ranges in pyproject.toml."""

import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement

from tests.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SPECIFIERS = {item.name: item.specifier for item in map(Requirement, PROJECT["dependencies"])}


@pytest.mark.parametrize(
    ("name", "failing_version", "working_version"),
    [
        ("filelock", "3.13.0", "3.30.0"),  # no SoftFileLease
        ("lightning-utilities", "0.11.0", "0.11.9"),  # imports pkg_resources
        ("submitit", "1.5.3", "1.5.4"),  # imports pkg_resources when a job starts
        ("pydantic", "2.9.0", "2.12.0"),  # no wheel of pydantic-core for Python 3.14
        ("pyyaml", "6.0.2", "6.0.3"),  # no wheel for Python 3.14
    ],
)
def test_lower_bound_excludes_failing_release(name, failing_version, working_version):
    assert failing_version not in SPECIFIERS[name] and working_version in SPECIFIERS[name]


def test_installed_versions_satisfy_the_ranges():
    assert [name for name, specifier in SPECIFIERS.items() if version(name) not in specifier] == []
