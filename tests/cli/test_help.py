"""The help pages: the groups of commands and of options, their wrapping, and their defaults."""

import inspect
import re
from dataclasses import fields
from importlib import import_module
from itertools import pairwise

import pytest

from nearshot.cli.help_pages import LAYOUTS
from nearshot.workflows.options import DataOptions

DATA_COMMANDS = ["label", "themes", "suggest", "predict", "evaluate", "fit", "serve", "pretrain"]
RESEARCH_COMMANDS = ["train", "identify", "reproduce"]
WIDTH = 80

every_command = pytest.mark.parametrize("command", DATA_COMMANDS + RESEARCH_COMMANDS)


@pytest.fixture
def help_panels(nearshot, monkeypatch):
    """Return a function that gives the lines in each panel of a help page, by the panel's title."""
    monkeypatch.setenv("COLUMNS", str(WIDTH))

    def read(*command):
        page = nearshot(*command, "--help").out
        assert max(map(len, page.splitlines())) <= WIDTH
        panels = re.findall(r"╭─ (.*?) ─+╮\n(.*?)╰", page, re.DOTALL)
        return {title: [line[2:-2] for line in body.splitlines()] for title, body in panels}

    return read


def names_in(lines):
    """Return the command, argument or flag that each entry of a panel starts with."""
    matches = (re.match(r"(?:\*  |   )?(\S+)", line) for line in lines)
    return [match[1] for match in matches if match]


def flags_of(command):
    """Return the flags that a command's signature gives it."""
    function = getattr(import_module(f"nearshot.cli.{command}"), command)
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    if "options" in names:
        names.remove("options")
        names += [field.name for field in fields(DataOptions)]
    return ["--" + name.replace("_", "-") for name in names]


def test_the_commands_for_data_come_before_those_for_research(help_panels):
    assert [(title, names_in(lines)) for title, lines in help_panels().items()] == [
        ("Commands for your data", DATA_COMMANDS),
        ("Commands for researchers", RESEARCH_COMMANDS),
        ("Options", ["--help", "--version"]),
    ]


@every_command
def test_a_few_common_options_come_first_and_every_flag_is_in_one_group(help_panels, command):
    panels = help_panels(command)
    assert list(panels)[:2] == ["Arguments", "Common options"]
    assert len(names_in(panels["Common options"])) <= 6
    assert "Other options" not in panels
    del panels["Arguments"]
    shown = [flag for lines in panels.values() for flag in names_in(lines)]
    assert sorted(shown) == sorted(flags_of(command))


def test_predict_starts_with_what_most_people_need(help_panels):
    common = names_in(help_panels("predict")["Common options"])
    assert common == ["--target", "--classes", "--output", "--fill", "--accept"]


def test_the_layouts_name_only_flags_that_exist():
    named = " ".join(flags for layout in LAYOUTS.values() for flags in layout.values()).split()
    assert set(named) == {flag for command in LAYOUTS for flag in flags_of(command)}


def test_a_flag_that_no_group_names_is_still_shown(help_panels, monkeypatch):
    monkeypatch.setitem(LAYOUTS["train"], "Running", "--quiet")
    assert names_in(help_panels("train")["Other options"]) == ["--cluster"]


@every_command
def test_a_line_of_help_breaks_only_where_it_is_full(help_panels, command):
    for lines in help_panels(command).values():
        for line, following in pairwise(lines):
            if not names_in([following]):
                next_word = following.split()[0]
                assert len(f"{line.rstrip()} {next_word}") > len(line), line


@every_command
def test_no_default_is_shown_that_a_user_could_not_type(nearshot, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "500")
    for default in re.findall(r"\[default: (.*?)\]", nearshot(command, "--help").out):
        assert re.fullmatch(r"[a-z0-9.]+", default)


def test_a_default_that_says_something_is_shown(nearshot, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    page = nearshot("predict", "--help").out
    defaults = dict(re.findall(r"(--[a-z-]+) .*\[default: (.*?)\]", page))
    assert (defaults["--level"], defaults["--seed"], defaults["--encoder"]) == ("0.9", "0", "auto")
