"""The entry point of the worker process, which worker.py starts by this module's name."""

import gc
import os
import pickle
import sys
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.targets.loading import load_local_target
from tfidf_spec.targets.worker import encode_frame, read_frame

STDIN, STDOUT, STDERR = 0, 1, 2


def main() -> None:
    """Load the target named on stdin, and answer requests on stdout until stdin ends.

    Any exception is sent as a last SpecError. The target itself sees an empty stdin, and what it
    prints is redirected to stderr.
    """
    # Keep the pipes from the target: it reads an empty stdin, and what it prints goes to stderr.
    input_stream = open(os.dup(STDIN), "rb")  # noqa: SIM115
    output_stream = open(os.dup(STDOUT), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), STDIN)
    os.dup2(STDERR, STDOUT)
    try:
        for reply in _generate_replies(_read_messages(input_stream)):
            output_stream.write(encode_frame(reply))
            output_stream.flush()
    except BaseException as error:
        output_stream.write(encode_frame(SpecError(describe_error(error))))
    output_stream.close()
    sys.stdout.flush()
    gc.freeze()  # skips a slow garbage collection of all the run's objects at exit


def _read_messages(stream: IO[bytes]) -> Iterator[Any]:
    """Yield the unpickled payload of each frame of `stream`, until it ends."""
    while payload := read_frame(stream):
        yield pickle.loads(payload)


def _generate_replies(messages: Iterator[Any]) -> Iterator[object]:
    """Load the target, yield its TargetInfo and then each request's result, and close it.

    `messages` has (sys.path, target, formula config, input kind), then the adapter factory for a
    fitted artefact, then the requests. This process's sys.path is replaced by the one received.
    """
    module_search_path, source, formula_config, input_kind = next(messages)
    sys.path[:] = module_search_path
    # The factory comes once the main process has loaded the model, so it is read only when needed.
    receive_factory = cache(lambda: next(messages))
    target = load_local_target(
        source, formula_config, input_kind, lambda model: receive_factory()(model)
    )
    receive_factory()
    yield target.get_info()
    for request in messages:
        target.send_request(request)
        yield target.receive_result()
    target.close()
