"""How a command prints its notices: routine ones on one line, and the others each on its own."""

import io
import re
import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from contextvars import copy_context

import numpy as np
import pytest

from nearshot.cli.app import run
from nearshot.cli.messages import print_notices, release_routine_notices, remark
from nearshot.features.ids import IdColumns
from nearshot.features.schema import ConstantColumns
from nearshot.notices import Skipped, Step, notify
from nearshot.targets.inference import TaskInferred
from nearshot.targets.numbers import FloorAtZero

from support import mixed_table

TASK = TaskInferred("regression", "y")
TASK_TEXT = "Task: regression of 'y'."
NEAREST = "--target label --learner nearest"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(*notices, stream=None):
    """Return the lines that a command prints if it gives these notices."""
    stream = stream or io.StringIO()
    with redirect_stderr(stream), print_notices():
        for notice in notices:
            notify(notice)
    return stream.getvalue().splitlines()


def interleaved(command_line):
    """Run a command, and return the lines of both its streams in the order that it wrote them."""
    both = io.StringIO()
    with redirect_stdout(both), redirect_stderr(both):
        run(command_line.split())
    return both.getvalue().splitlines()


@pytest.fixture
def _sheet():
    """Write a partly labelled table, which gives several routine notices and no others."""
    x, labels, _ = mixed_table(40)
    labels = np.where(np.arange(40) < 30, labels, "")
    x.assign(ticket_id=range(40), site="here", label=labels).to_csv("sheet.csv", index=False)


def test_routine_notices_share_a_line_that_names_each_file_once():
    assert printed(
        ConstantColumns("a.csv", ["x"]),
        ConstantColumns("b.csv", ["y"]),
        TASK,
        IdColumns("a.csv", ["id"]),
        ConstantColumns("a.csv", ["x"]),
    ) == [
        f"note: {TASK_TEXT} a.csv: left out, as constant or empty in the examples: 'x'. "
        "Left out, as an ID or row number: 'id'. To use one, pass --keep COLUMN. "
        "b.csv: left out, as constant or empty in the examples: 'y'."
    ]


def test_a_file_that_is_named_as_part_of_a_target_is_not_named_again():
    (line,) = printed(ConstantColumns("a.csv", ["x"]), FloorAtZero("a.csv: 'y'"))
    assert line.count("a.csv") == 1
    assert "'x'. 'y' is learned on a plain scale." in line


def test_a_sentence_with_no_file_gets_a_capital_but_a_file_s_name_does_not():
    (line,) = printed(TASK, ConstantColumns("", ["x"]), FloorAtZero("a.csv: 'y'"))
    assert "'y'. Left out, as constant or empty in the examples: 'x'. a.csv: 'y' is" in line


def test_notes_and_warnings_get_their_own_lines_at_once_and_only_once(capsys):
    with print_notices():
        for notice in [TASK, Skipped("it", "No room."), Step("Run", 1, 2, "done")] * 2:
            notify(notice)
        assert capsys.readouterr().err.splitlines() == [
            "warning: Going on without it. No room.",
            "note: Run 1 of 2: done.",
        ]
        remark("Saved.")
    assert capsys.readouterr().err.splitlines() == [f"note: {TASK_TEXT}", "note: Saved."]


def test_a_late_routine_notice_is_printed_at_once_from_any_thread(capsys):
    with print_notices():
        release_routine_notices()
        thread = threading.Thread(target=copy_context().run, args=[notify, TASK])
        thread.start()
        thread.join()
        assert capsys.readouterr().err == f"note: {TASK_TEXT}\n"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("stream", "no_color", "is_coloured"),
    [(Terminal, None, True), (Terminal, "1", False), (io.StringIO, None, False)],
)
def test_only_a_warning_on_a_terminal_is_coloured(monkeypatch, stream, no_color, is_coloured):
    monkeypatch.delenv("NO_COLOR", raising=False)
    if no_color:
        monkeypatch.setenv("NO_COLOR", no_color)
    warning, note = printed(Skipped("\x1b[2J", "No room."), TASK, stream=stream())
    plain = "warning: Going on without \\x1b[2J. No room."
    assert warning == (f"\x1b[1;33m{plain}\x1b[0m" if is_coloured else plain)
    assert note == f"note: {TASK_TEXT}"


def test_control_codes_in_the_shared_line_are_spelled_out():
    (line,) = printed(ConstantColumns("\x1b[2J\n.csv", ["x"]), IdColumns("\x1b[2J\n.csv", ["id"]))
    assert line.startswith("note: \\x1b[2J\\n.csv: left out")


def test_a_terminal_that_has_gone_does_not_hide_an_interruption():
    class HungUp(io.StringIO):
        def write(self, text):
            raise OSError

    def interrupted_command():
        with redirect_stderr(HungUp()), print_notices():
            notify(TASK)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_command()


@pytest.mark.usefixtures("_sheet")
@pytest.mark.parametrize(
    ("command", "next_line"),
    [
        ("predict sheet.csv", "size,noise,"),
        ("predict sheet.csv -o out.csv", "note: Answered 10 rows"),
        ("suggest sheet.csv -n 3", "size,noise,"),
        ("suggest sheet.csv -n 3 -o out.csv", "note: Picked 3 rows"),
        ("evaluate sheet.csv --folds 2 --json", "{"),
        ("fit sheet.csv -o model.nearshot", "note: Saved model.nearshot."),
        ("predict sheet.csv absent.csv", "nearshot: absent.csv does not exist"),
    ],
)
def test_the_shared_line_comes_before_results_remarks_and_errors(command, next_line):
    routine, *rest = interleaved(f"{command} {NEAREST}")
    assert routine.startswith("note: Task: classification of 'label'. sheet.csv: ")
    assert routine.count("sheet.csv") == 1
    assert rest[0].startswith(next_line)
    assert not [line for line in rest[1:] if line.startswith("note: ")]


@pytest.mark.usefixtures("_sheet")
def test_quiet_hides_notices_of_every_severity():
    command = f"predict sheet.csv {NEAREST} --accept 0.99 -o out.csv"
    assert [line.split()[0] for line in interleaved(command)] == ["warning:", "note:", "note:"]
    assert interleaved(f"{command} --quiet") == []


_WITH_A_ROUTINE_NOTICE = """
from nearshot.cli.app import main
from nearshot.notices import notify
from nearshot.targets.inference import TaskInferred
from nearshot.web import server

def listen(host, port, listen=server.listen):
    notify(TaskInferred("regression", "y"))
    return listen(host, port)

server.listen = listen
main()
"""


@pytest.mark.usefixtures("_sheet")
@pytest.mark.parametrize(
    "command", [f"label sheet.csv {NEAREST} --no-browser", "serve model.nearshot --port 0"]
)
def test_a_server_prints_the_shared_line_before_its_address(command):
    interleaved(f"fit sheet.csv {NEAREST} -o model.nearshot")
    arguments = [sys.executable, "-c", _WITH_A_ROUTINE_NOTICE, *command.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        try:
            assert process.stdout.readline().startswith(f"note: {TASK_TEXT}")
            assert any(re.search(r" at http://", line) for line in process.stdout)
        finally:
            process.kill()
