"""What a server prints about its own faults."""

import logging

from nearshot.wording import escape_control_codes

_CUTTING_OFF = ("graceful shutdown", "without completing response")
"""Words of uvicorn's errors about the requests that a shutdown cuts off, which is no fault here."""


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Spell out control codes, since an error may quote a file's name or a caller's text."""
        return "\n".join(map(escape_control_codes, super().format(record).split("\n")))


def log_faults() -> None:
    """Print the errors of uvicorn and of the event loop on standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(levelname)s: %(message)s"))
    handler.addFilter(lambda record: not any(words in str(record.msg) for words in _CUTTING_OFF))
    for name in ("uvicorn", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
