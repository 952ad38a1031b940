"""How a server prints its own faults."""

import logging

from nearshot.wording import escape_control_codes

_CUT_OFF_PHRASES = ("graceful shutdown", "without completing response")
"""Phrases in uvicorn's errors about requests that a shutdown cuts off, which are expected."""


class _PrintableFormatter(logging.Formatter):
    """A log formatter whose output cannot drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        """Format a record with every control code escaped, except for its line breaks.

        An error may quote a file's name or a caller's text.
        """
        lines = super().format(record).split("\n")
        return "\n".join(map(escape_control_codes, lines))


def log_faults() -> None:
    """Make uvicorn and the event loop print their errors on standard error, and nowhere else.

    Errors about requests that a shutdown cut off are dropped.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(levelname)s: %(message)s"))
    handler.addFilter(_is_fault)
    for name in ("uvicorn", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False


def _is_fault(record: logging.LogRecord) -> bool:
    """Return whether a log record is about anything but a request that a shutdown cut off."""
    return not any(phrase in str(record.msg) for phrase in _CUT_OFF_PHRASES)
