"""`nearshot label`."""

import gc
import os
import secrets
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path

from nearshot.cli.messages import quietly, remark, sentence
from nearshot.cli.options import DEFAULTS, Data
from nearshot.notices import collected, notify
from nearshot.wording import Option, escape_control_codes


def label(
    data: Path,
    /,
    *,
    accuracy: float | None = None,
    labels: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    options: Data = DEFAULTS,
) -> None:
    """Label rows in your browser, until the rest can be filled in for you.

    Parameters
    ----------
    data
        A table or a folder of images, with some labels or none. It is never changed.
    accuracy
        The share of the finished file that must be right. The default is the one that you last
        chose for this file, or else 0.9. The page can change it.
    labels
        The file that keeps your labels. The default lies beside the data.
    port
        The default takes any that is free.
    no_browser
        Only print the page's address.
    """
    from nearshot.evaluation.audit import check_fraction
    from nearshot.labelling.background import Background
    from nearshot.web import server
    from nearshot.web.page import page
    from nearshot.web.views import Views
    from nearshot.workflows.label import is_kind_open, open_job, usual_label_file

    if accuracy is not None:
        check_fraction(accuracy, Option("accuracy"))
    path, token = labels or usual_label_file(data, options), secrets.token_urlsafe(18)
    with (
        quietly(options.quiet),
        server.listen(server.LOOPBACK, port) as listener,
        ExitStack() as stack,
    ):
        address = f"{server.address_of(listener)}/{token}/"
        with collected() as notices:
            labelled, job = stack.enter_context(open_job(data, path, options))
        if accuracy is not None:
            job.set_accuracy(accuracy)
        for notice in notices:
            notify(notice)
        background = Background(job, notices)
        stack.enter_context(background.running())

        def announce() -> None:
            gc.freeze()  # Each full collection would look through all that PyTorch has loaded.
            remark(f"Your labels are saved in {path}. Press Ctrl-C here to stop.")
            print(f"Label {escape_control_codes(data.name)} at {address}", flush=True)
            if not no_browser:  # A browser that runs in the terminal would not return.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        views = Views(data, labelled, job, background, sentence, is_kind_open(labelled, options))
        server.run(page(views, token, options.raw), listener, announce)
    if not background.has_ended:
        os._exit(0)  # All is saved, and Python cannot end while PyTorch works in a thread.
