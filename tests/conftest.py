"""Fixtures for every test: an empty folder and cache of its own, and the command line."""

import csv
import io
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from nearshot.cli.app import run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the PyTorch device for tests that take one")
    parser.addoption(
        "--reply-delay",
        type=int,
        default=40,
        help="in the browser tests, each reply is held for a random time up to so many ms",
    )


@pytest.fixture
def device(request):
    """Return the PyTorch device that `--device` names."""
    return request.config.getoption("--device")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """Keep a module's fixtures, which run before `_isolated`, away from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEARSHOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Give each test a seeded PyTorch, and an empty working folder and cache."""
    torch.manual_seed(0)
    monkeypatch.setenv("NEARSHOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


class Result(NamedTuple):
    """A finished command's exit status, standard output and standard error."""

    status: int
    out: str
    err: str

    @property
    def rows(self):
        """Return the CSV on standard output as a dict for each row, if the command succeeded."""
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def nearshot(capsys):
    """Return a function that runs the command line in this process, and returns its `Result`."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return call
