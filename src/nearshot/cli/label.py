"""The command `nearshot label`, which serves the labelling page for a table or a folder."""

import gc
import os
import secrets
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path

from nearshot.cli.messages import format_message, remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, DataFlags
from nearshot.notices import collect_notices, notify
from nearshot.wording import escape_control_codes

_TOKEN_BYTES = 18
"""How many random bytes the page's address has, to keep this machine's other users out."""


def label(
    data: Path,
    /,
    *,
    accuracy: float | None = None,
    find: str | None = None,
    recall: float | None = None,
    labels: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Label rows in your browser, until the rest can be filled in for you.

    Parameters
    ----------
    data
        A table or a folder of images or text files, with some labels or none. It is never changed.
    accuracy
        The share of the finished file that must be right. The default is the one that you last
        chose for this file, or else 0.9. The page can change it.
    find
        Find the rows of this class, reading the likeliest first, instead of labelling them all.
    recall
        The share of that class's rows that must be found. The default is the one that you last
        chose for this file, or else 0.95.
    labels
        The file that keeps your labels. The default lies beside the data.
    port
        The page's port. 0 takes any that is free.
    no_browser
        Only print the page's address.
    """
    from nearshot.labelling.background import BackgroundWorker
    from nearshot.labelling.searches import check_goal_options, choose_goal
    from nearshot.web import server
    from nearshot.web.page import create_page_app
    from nearshot.web.views import Views
    from nearshot.workflows.label import can_choose_kind, default_label_path, open_job

    check_goal_options(accuracy, find, recall)
    label_file = labels or default_label_path(data, options)
    token = secrets.token_urlsafe(_TOKEN_BYTES)
    with (
        silence_if(options.quiet),
        server.listen(server.LOOPBACK, port) as listener,
        ExitStack() as stack,
    ):
        # The notices about the input are shown both here and on the page.
        with collect_notices() as notices:
            labelled, job = stack.enter_context(
                open_job(data, label_file, options, is_search=find is not None)
            )
        choose_goal(job, accuracy, find, recall)
        for notice in notices:
            notify(notice)
        background = BackgroundWorker(job, notices)
        stack.enter_context(background.running())

        views = Views(
            data, labelled, job, background, format_message, can_choose_kind(labelled, options)
        )
        address = f"{server.format_address(listener)}/{token}/"

        def announce() -> None:
            """Say where the labels are saved, and print the address of the labelling page.

            The page is also opened in a browser, unless --no-browser was given.
            """
            gc.freeze()  # Each full collection would look through all that PyTorch has loaded.
            remark(f"Your labels are saved in {label_file}. Press Ctrl-C here to stop.")
            print(f"Label {escape_control_codes(data.name)} at {address}", flush=True)
            if not no_browser:
                # In a thread, since a browser that runs in the terminal would not return.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        server.run(create_page_app(views, token, options.raw), listener, announce)
    if not background.has_ended:
        os._exit(0)  # All is saved, and Python cannot end while PyTorch works in a thread.
