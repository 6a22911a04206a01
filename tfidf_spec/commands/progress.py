"""A status line on stderr for long-running commands."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread
from typing import TextIO

LOG_INTERVAL_SECONDS = 15


class Progress:
    """Displays a status text and the elapsed time on stderr. `quiet` disables all output."""

    def __init__(self, quiet: bool = False) -> None:
        """Start the elapsed-time clock, with an empty status. `quiet` disables all output."""
        self._quiet = quiet
        self._status = ""
        self._start_time = time.monotonic()

    def set_status(self, status: str) -> None:
        """Set the text that the next refresh of the status line displays."""
        self._status = status

    @contextmanager
    def display_status(self, status: str) -> Iterator[None]:
        """Display the status line, initially `status`, on stderr for the duration of the context.

        On a terminal, one line is updated in place. Otherwise a line is printed periodically.
        Display nothing if `quiet` was set or stderr has no file descriptor.
        """
        self.set_status(status)
        with ExitStack() as stack:
            if not self._quiet:
                with suppress(OSError):  # sys.stderr may have no file descriptor
                    # Duplicate the descriptor, since pytest redirects stderr during each test.
                    stream = stack.enter_context(open(os.dup(sys.stderr.fileno()), "w"))
                    display = self._display_live if stream.isatty() else self._log_periodically
                    stack.enter_context(display(stream))
            yield

    def _format_status_line(self) -> str:
        """Return the status and the seconds since construction, as in "loading (3 s)"."""
        return f"{self._status} ({time.monotonic() - self._start_time:.0f} s)"

    @contextmanager
    def _display_live(self, stream: TextIO) -> Iterator[None]:
        """Redraw the status line in place on the terminal `stream`, and erase it on exit."""
        from rich.console import Console
        from rich.live import Live

        with Live(
            console=Console(file=stream, markup=False, highlight=False),
            get_renderable=self._format_status_line,
            transient=True,
            redirect_stdout=False,
        ):
            yield

    @contextmanager
    def _log_periodically(self, stream: TextIO) -> Iterator[None]:
        """Print the status line to `stream` every LOG_INTERVAL_SECONDS, from another thread."""
        stop_event = Event()

        def log_until_stopped() -> None:
            """Print the status line at each interval, until `stop_event` is set or on OSError."""
            with suppress(OSError):
                while not stop_event.wait(LOG_INTERVAL_SECONDS):
                    print(self._format_status_line(), file=stream, flush=True)

        thread = Thread(target=log_until_stopped)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
