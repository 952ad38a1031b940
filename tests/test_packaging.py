"""What an install without constraints gets is what the tests ran on, up to a minor version."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
USER_EXTRAS = ("text", "images", "spss", "cluster")
FOR_USERS = [*PROJECT["dependencies"], *(line for name in USER_EXTRAS for line in EXTRAS[name])]


@pytest.mark.parametrize("line", FOR_USERS)
def test_a_dependency_admits_the_tested_version_and_no_later_major_one(line):
    requirement = Requirement(line)
    tested = Version(version(requirement.name))
    assert tested in requirement.specifier
    assert Version(str(tested.major + 1)) not in requirement.specifier


def imported_packages():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_library_that_the_source_imports_is_declared():
    declared = {canonicalize_name(Requirement(line).name) for line in FOR_USERS}
    providers = packages_distributions()
    for package in set(imported_packages()) - {"nearshot", *sys.stdlib_module_names}:
        assert declared & set(map(canonicalize_name, providers[package])), package
