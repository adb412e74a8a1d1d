"""Logs go to stderr, as text for people or as JSON lines."""

import logging
import sys
from contextlib import suppress
from typing import Any

import structlog


class _Stderr:
    def msg(self, line: str) -> None:
        # A full disk or a closed pipe must not break off the handling of an order.
        with suppress(OSError):
            # Looked up for each line, since a progress bar stands in for stderr while it shows.
            print(line, file=sys.stderr, flush=True)

    debug = info = warning = error = msg


def configure_logs(level: str, log_format: str) -> None:
    renderer: Any = structlog.processors.JSONRenderer()
    if log_format == "text":
        renderer = structlog.dev.ConsoleRenderer(
            colors=False, pad_event_to=0, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,  # plain, as a rich traceback would print local variables
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: _Stderr(),
    )
