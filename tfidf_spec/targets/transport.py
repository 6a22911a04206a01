"""The exchange of requests and replies with a child process: timeouts, exits and error messages."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NoReturn

from tfidf_spec.core.errors import SpecError
from tfidf_spec.targets.child_process import END_OF_STREAM, ChildProcess

MEGABYTE = 1_000_000
POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Transport:
    """Waits for the replies of `process`. Any failure closes it and raises SpecError."""

    process: ChildProcess
    name: str  # the subject of each error message
    timeout: float | None  # seconds per reply, and again per megabyte of request; None for no limit
    # Whether an exit of the process is a failure even while a descendant holds its stdout open.
    fails_on_exit: bool
    exit_message: str = "exited with status"  # is followed by the status
    timeout_hint: str = ""  # is appended to the message for a timeout
    # Returns the request whose reply is awaited, as printable text for the error message.
    format_request: Callable[[], str] | None = None

    def receive_reply(self, request_size: int) -> bytes:
        """Wait for and return the next message, the reply to a request of `request_size` bytes.

        Wait at most `timeout` seconds plus as many again per megabyte of request, if it is set.
        Close the process and raise SpecError if that expires, if its stdout ends, or, with
        `fails_on_exit`, if it exits without a reply.
        """
        timeout = self.timeout * (1 + request_size / MEGABYTE) if self.timeout else inf
        deadline = time.monotonic() + timeout
        remaining = timeout
        while (
            message := self.process.receive_message(min(remaining, POLL_INTERVAL_SECONDS))
        ) is None:
            if self.fails_on_exit and self.process.has_exited():
                # A last message may still be in the pipe.
                message = self.process.receive_message(POLL_INTERVAL_SECONDS)
                break
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                self.raise_error(
                    f"sent no reply in {timeout:.3g} s (see --timeout){self.timeout_hint}"
                )
        if message is None or message == END_OF_STREAM:
            exit_status = self.process.close()
            if exit_status is None:
                self.raise_error("closed its stdout")
            self.raise_error(f"{self.exit_message} {exit_status}")
        return message

    def raise_error(self, problem: str) -> NoReturn:
        """Close the process and raise SpecError with `problem`, the request and its stderr."""
        self.process.close()
        lines = [f"{self.name} {problem}"]
        if self.format_request:
            lines.append(f"  pending request: {self.format_request()}")
        raise SpecError("\n".join([*lines, *self.process.format_stderr_tail()]))
