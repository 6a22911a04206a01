"""The connection to a named Python target, which runs in a worker process.

The suite can then report even os._exit or a crash in native code, and both processes work in
parallel. Each message is a frame: a pickle, preceded by its length. The other end is
worker_main.py.
"""

import pickle
import sys
from collections import deque
from collections.abc import Callable
from typing import IO, Any

from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.protocol import Request
from tfidf_spec.targets.child_process import END_OF_STREAM, ChildProcess
from tfidf_spec.targets.target import TargetInfo
from tfidf_spec.targets.transport import Transport

# -B, so that importing the user's module writes no __pycache__. -c and not -m, so that `__main__`
# has no names that a user's pickle could resolve to.
WORKER_SCRIPT = f"from {__package__} import worker_main; worker_main.main()"
WORKER_COMMAND = [sys.executable, "-B", "-P", "-c", WORKER_SCRIPT]
FRAME_HEADER_BYTES = 8
ADAPTER_CLOSE_TIMEOUT_SECONDS = 10


class WorkerTarget:
    """A connection that forwards each request to a Python target in a worker process."""

    max_pending_requests = 400

    def __init__(
        self, target: str, config: Config, load_adapter_factory: Callable[[], object]
    ) -> None:
        """Start the worker on `target`, and send it the result of `load_adapter_factory`.

        This does not wait for the target to load. `config` has its formula, input and timeout.
        """
        self._target_info: TargetInfo | None = None  # None until the worker's first message is read
        self._pending_request_sizes: deque[int] = deque()
        self._process = ChildProcess(
            WORKER_COMMAND, read_frame, max_queued_replies=0, lockstep=False
        )
        self._transport = Transport(
            process=self._process,
            name=target,
            timeout=config.timeout,
            fails_on_exit=True,  # a process that the target forked can hold the pipe open forever
            exit_message="terminated its process with status",
        )
        try:
            self._process.send_message(
                encode_frame((sys.path, target, config.formula_config, config.input))
            )
            self._process.send_message(encode_frame(load_adapter_factory()))
        except BaseException:
            self.close()
            raise

    def get_info(self) -> TargetInfo:
        """Return the target's description, waiting on the first call until the worker loads it.

        Raise SpecError if loading fails or times out.
        """
        if self._target_info is None:
            self._target_info = self._receive_message(request_size=0)
        return self._target_info

    def send_request(self, request: Request) -> None:
        """Queue `request` without waiting for its result."""
        frame = encode_frame(request)
        self._process.send_message(frame)
        self._pending_request_sizes.append(len(frame))

    def receive_result(self) -> Any:
        """Return the result of the oldest pending request. Raise SpecError if the worker fails."""
        self.get_info()
        result = self._receive_message(self._pending_request_sizes[0])
        self._pending_request_sizes.popleft()
        return result

    def close(self) -> None:
        """Stop the worker process and kill its descendants.

        If it has loaded and no request is pending, its adapter first gets up to
        ADAPTER_CLOSE_TIMEOUT_SECONDS to run its own `close`.
        """
        is_idle = self._target_info is not None and not self._pending_request_sizes
        self._process.close(ADAPTER_CLOSE_TIMEOUT_SECONDS if is_idle else 0)

    def _receive_message(self, request_size: int) -> Any:
        """Wait for the worker's next message, and return it unpickled; raise it if a SpecError.

        Also raise SpecError on an exit, or on the timeout, which grows with `request_size` bytes.
        """
        message = pickle.loads(self._transport.receive_reply(request_size))
        if isinstance(message, SpecError):
            raise message
        return message


def encode_frame(message: object) -> bytes:
    """Return the pickle of `message`, preceded by its length."""
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(payload).to_bytes(FRAME_HEADER_BYTES) + payload


def read_frame(stream: IO[bytes]) -> bytes:
    """Return the payload of the next frame, or END_OF_STREAM if `stream` ends before it does."""
    length = int.from_bytes(stream.read(FRAME_HEADER_BYTES))
    payload = stream.read(length)
    return payload if len(payload) == length else END_OF_STREAM
