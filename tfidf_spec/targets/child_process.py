"""A child process with non-blocking message pipes, which never outlives this process."""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from threading import Semaphore, Thread, current_thread, main_thread
from typing import IO

from tfidf_spec.core.display import escape_unprintable, truncate_text
from tfidf_spec.core.errors import SpecError

EXIT_TIMEOUT_SECONDS = 0.5
STDERR_TAIL_BYTES = 2000
STDERR_TAIL_LINES = 10
STDERR_CHUNK_BYTES = 1 << 16
STDERR_JOIN_TIMEOUT_SECONDS = 0.5
PIPE_SIZE_BYTES = 1 << 20
# Shorter than Python's default, so that the child does not idle until an I/O thread is scheduled.
THREAD_SWITCH_INTERVAL_SECONDS = 2e-4
TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]
END_OF_STREAM = b""

# Reads one message from a stream, or returns END_OF_STREAM.
type MessageReader = Callable[[IO[bytes]], bytes]


def install_termination_handlers() -> list[int]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, so that they clean up as Ctrl-C does.

    Return the signals whose handler was set: those with the default handler, and none if this is
    not the main thread.
    """
    if current_thread() is not main_thread():
        return []
    unhandled_signals = [
        number for number in TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in unhandled_signals:
        signal.signal(number, signal.default_int_handler)
    return unhandled_signals


class ChildProcess:
    """A process whose stdin, stdout and stderr are each served by a background thread."""

    def __init__(
        self,
        command: Sequence[str],
        read_message: MessageReader,
        *,
        max_queued_replies: int,
        lockstep: bool,
    ) -> None:
        """Start `command` and its I/O threads. Raise SpecError if it cannot start.

        Reading pauses while `max_queued_replies` await `receive_message`; 0 means no limit. With
        `lockstep`, a message is written only after the reply to the previous one has been read.
        Until `close`, which also runs at exit, this process has a shorter thread switch interval,
        and an otherwise unhandled SIGTERM or SIGHUP raises KeyboardInterrupt.
        """
        self._write_permit = Semaphore() if lockstep else None
        self._stderr_tail = b""
        self._is_closed = False
        try:
            # A new session is a new process group, so its descendants can be killed with it.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SpecError(f"cannot start {command[0]!r}: {error.strerror}") from None
        atexit.register(self.close)
        self._handled_signals = install_termination_handlers()
        self._previous_switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
        self._enlarge_pipes()
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._inbox: Queue[bytes] = Queue(maxsize=max_queued_replies)
        self._stderr_thread = Thread(target=self._drain_stderr, daemon=True)
        self._stderr_thread.start()
        Thread(target=self._write_stdin, daemon=True).start()
        Thread(target=self._read_stdout, args=(read_message,), daemon=True).start()

    def send_message(self, message: bytes) -> None:
        """Queue the non-empty `message` for stdin, without blocking."""
        self._outbox.put(message)

    def receive_message(self, timeout: float) -> bytes | None:
        """Return the next message from stdout, or None if none arrives in `timeout` seconds.

        Return END_OF_STREAM (b"") once when stdout ends, and on every call after `close`.
        """
        if self._is_closed:
            return END_OF_STREAM
        try:
            return self._inbox.get(timeout=timeout)
        except Empty:
            return None

    def has_exited(self) -> bool:
        """Return whether the process itself has terminated, without waiting."""
        return self._process.poll() is not None

    def format_stderr_tail(self) -> list[str]:
        """Return a heading and up to STDERR_TAIL_LINES last lines of stderr; [] if it is empty.

        The lines are indented, escaped and truncated, for an error message.
        """
        lines = self._stderr_tail.decode(errors="replace").splitlines()[-STDERR_TAIL_LINES:]
        if not lines:
            return []
        return [
            "  end of its stderr:",
            *(f"    {truncate_text(escape_unprintable(line))}" for line in lines),
        ]

    def close(self, timeout: float = EXIT_TIMEOUT_SECONDS) -> int | None:
        """Close stdin, wait up to `timeout` seconds, then kill the process group.

        Discard unsent messages, and restore the signal handlers and the thread switch interval.
        Return the exit status, or None if the process was killed or had been closed before.
        """
        if self._is_closed:
            return None
        self._is_closed = True
        atexit.unregister(self.close)
        self._outbox.put(END_OF_STREAM)
        self._allow_next_write()
        exit_status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                exit_status = self._process.wait(timeout)
        finally:
            self._kill_process_group()
            sys.setswitchinterval(self._previous_switch_interval)
            for number in self._handled_signals:
                signal.signal(number, signal.SIG_DFL)
        self._stderr_thread.join(STDERR_JOIN_TIMEOUT_SECONDS)
        return exit_status

    def _kill_process_group(self) -> None:
        """Kill the process and its group (on Windows, its tree), and wait for the process."""
        if sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
            subprocess.run(command, capture_output=True, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _enlarge_pipes(self) -> None:
        """On Linux, enlarge the stdin and stdout pipes, to pass large messages in fewer writes."""
        if sys.platform == "linux":
            import fcntl

            for stream in (self._process.stdin, self._process.stdout):
                assert stream
                with suppress(OSError):
                    fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, PIPE_SIZE_BYTES)

    def _allow_next_write(self) -> None:
        """In lockstep mode, let the stdin thread write one more message."""
        if self._write_permit:
            self._write_permit.release()

    def _write_stdin(self) -> None:
        """Write queued messages to stdin until `close` or an OSError, then close the pipe.

        In lockstep mode, each write first waits until the previous reply has been read.
        """
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as stream:
            while message := self._outbox.get():
                if self._write_permit:
                    self._write_permit.acquire()
                if self._is_closed:
                    break
                stream.write(message)
                if self._write_permit or self._outbox.empty():
                    stream.flush()

    def _read_stdout(self, read_message: MessageReader) -> None:
        """Queue each message from stdout for `receive_message`, and finally END_OF_STREAM.

        In lockstep mode, each message allows the next write. Close the pipe at its end.
        """
        assert self._process.stdout
        with open(self._process.stdout.fileno(), "rb", PIPE_SIZE_BYTES, closefd=False) as stream:
            while message := read_message(stream):
                self._allow_next_write()
                self._inbox.put(message)
        self._process.stdout.close()
        self._inbox.put(END_OF_STREAM)

    def _drain_stderr(self) -> None:
        """Read stderr to its end, keeping only the last STDERR_TAIL_BYTES."""
        assert self._process.stderr
        with self._process.stderr as stream:
            while chunk := os.read(stream.fileno(), STDERR_CHUNK_BYTES):
                self._stderr_tail = (self._stderr_tail + chunk)[-STDERR_TAIL_BYTES:]
