"""The interface of every target, and the target for an adapter in this process."""

import warnings
from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.core.errors import MalformedResult, SpecError, Unsupported, describe_error
from tfidf_spec.core.output import Output, parse_output
from tfidf_spec.core.protocol import Adapter, Declaration, Reply, Request
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.targets.estimator import ClassAdapter


class PrintedDigits(NamedTuple):
    """The most decimals and significant digits of any number. The default is full precision."""

    decimals: int | None = None
    significant: int = 17


class TargetInfo(NamedTuple):
    """What is known of a target before its first request."""

    declaration: Declaration
    extra_calls: Sequence[str] = ()  # call sequences that only a Python object supports
    notes: Sequence[str] = ()  # for the verdict, on how it was loaded
    printed_digits: PrintedDigits = PrintedDigits()
    is_live: bool = True  # False for a table, which cannot run new cases
    remedy: str | None = None  # what to change if it fails on any input


@runtime_checkable
class Target(Protocol):
    """An implementation under test. Its results come in the order of the requests."""

    max_pending_requests: int

    def get_info(self) -> TargetInfo:
        """Wait until the target has loaded, and return its description."""

    def send_request(self, request: Request) -> None:
        """Queue `request` without waiting for its result."""

    def receive_result(self) -> TransformResult | ErrorResult:
        """Return the result of the oldest pending request."""

    def close(self) -> None:
        """Release the resources of the target, such as its process."""
        ...


class ArtefactReply(Reply, kw_only=True):
    """From the project's own adapters for a fitted model, which may have any number of outputs."""

    outputs: tuple[Output, ...] = ()
    rows_name: str | None = "rows"  # None if `rows` were read at each vectorizer


class LocalTarget:
    """Runs `adapter` in this process. It closes the adapter only if it `owns_adapter`."""

    max_pending_requests = 1

    def __init__(self, adapter: Adapter, owns_adapter: bool, notes: Sequence[str] = ()) -> None:
        """Wrap `adapter`, which `close` closes only if `owns_adapter`, and build its TargetInfo.

        That has `notes` for the verdict and, for a ClassAdapter, the adapter's notes and remedy.
        """
        self._adapter = adapter
        self._owns_adapter = owns_adapter
        self._info = TargetInfo(adapter.declaration, getattr(adapter, "extra_calls", ()), notes)
        if isinstance(adapter, ClassAdapter):
            self._info = self._info._replace(notes=[*notes, *adapter.notes], remedy=adapter.remedy)
        self._pending_requests: deque[Request] = deque()

    def get_info(self) -> TargetInfo:
        """Return the adapter's declaration, extra calls and notes, without waiting."""
        return self._info

    def send_request(self, request: Request) -> None:
        """Queue `request`. It is not executed until `receive_result` is called."""
        self._pending_requests.append(request)

    def receive_result(self) -> TransformResult | ErrorResult:
        """Run the oldest pending request with warnings suppressed, and return its result.

        SpecError, KeyboardInterrupt and MemoryError propagate. Any other exception becomes an
        ErrorResult: "unsupported", "malformed", "rejected" for a ValueError, or else "crash".
        """
        request = self._pending_requests.popleft()
        requires_terms, default_terms = request.fit is not None, get_default_terms(request)
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse_reply(self._adapter.run(request), requires_terms, default_terms)
        except (SpecError, KeyboardInterrupt, MemoryError):
            raise
        except Unsupported as error:
            return ErrorResult("unsupported", escape_unprintable(str(error)))
        except MalformedResult as error:
            return ErrorResult("malformed", escape_unprintable(str(error)), error.rule)
        except ValueError as error:
            return ErrorResult("rejected", f"a rejection: {escape_unprintable(str(error))}")
        except BaseException as error:  # sys.exit and a Rust panic are not Exceptions
            return ErrorResult("crash", f"a crash: {describe_error(error)}")

    def close(self) -> None:
        """Call the adapter's `close`, if it has one and `owns_adapter` was true."""
        if self._owns_adapter and hasattr(self._adapter, "close"):
            self._adapter.close()


def get_default_terms(request: Request) -> list[str] | None:
    """Return the terms to assume if the reply to `request` has none, or None if there are none.

    They are a copy of `request.vocabulary` if `request.fit` is set too, as for a count matrix.
    """
    return None if request.fit is None else copy(request.vocabulary)


def parse_reply(
    reply: Reply, requires_terms: bool, default_terms: list[str] | None = None
) -> TransformResult:
    """Convert an adapter's `reply` to a result, with `default_terms` if it has no terms.

    Labels and scores become the result's outputs; a reply with outputs needs no rows. Raise
    SpecError if it is no Reply, or has no terms from either source though `requires_terms`. Raise
    MalformedResult if its values are not rows of numbers.
    """
    if not isinstance(reply, Reply):
        raise SpecError(f"the adapter's run returned {type(reply).__name__}, not a Reply")
    terms = default_terms if reply.terms is None else reply.terms
    if requires_terms and terms is None:
        raise SpecError("the adapter's Reply has no terms")
    outputs = reply.outputs if isinstance(reply, ArtefactReply) else ()
    if reply.labels is not None:
        outputs += (parse_output("labels", "labels", reply.labels),)
    if reply.scores is not None:
        outputs += (parse_output("scores", "scores", reply.scores),)
    if reply.rows is None and outputs:
        return TransformResult.from_outputs(outputs)
    try:
        result = TransformResult.from_rows(terms, reply.idf, reply.rows)
    except (ValueError, TypeError, AttributeError) as error:
        raise MalformedResult("transform.rows", f"output that is not numbers: {error}") from None
    if isinstance(reply, ArtefactReply):
        return replace(result, outputs=outputs, rows_name=reply.rows_name)
    return replace(result, outputs=outputs) if outputs else result
