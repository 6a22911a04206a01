"""The requests that a target is working on, and the planned ones that will follow."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from tfidf_spec.core.protocol import Request
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.targets.target import Target

MIN_PREFETCH_COUNT = 4  # pending requests at the start, and in a run that may stop early
RESULTS_PER_EXTRA_PREFETCH = 8
ResultCallback = Callable[[TransformResult | ErrorResult], None]
Submission = Callable[[], None]  # sends one planned request through `send_request`


class RequestQueue:
    """Sends planned requests early, so that the target and the baseline work in parallel."""

    def __init__(self, target: Target) -> None:
        """Create a queue for `target`, with no pending or planned request."""
        self.target = target
        self._callbacks: deque[ResultCallback] = deque()
        self._plan: Iterator[Submission] = iter(())
        self._next_submission: Submission | None = None
        self._max_prefetch_count = 0
        self._result_count = 0

    def send_request(self, request: Request, callback: ResultCallback) -> None:
        """Send `request`, first receiving results while `max_pending_requests` are pending.

        A later `receive_result` passes its result to `callback`.
        """
        while len(self._callbacks) >= self.target.max_pending_requests:
            self.receive_result()
        self.target.send_request(request)
        self._callbacks.append(callback)

    def receive_result(self) -> None:
        """Wait for the oldest pending result, and pass it to the callback of its request."""
        result = self.target.receive_result()
        self._result_count += 1
        self._callbacks.popleft()(result)

    def plan_requests(self, submissions: Iterable[Submission], may_stop_early: bool) -> None:
        """Replace the planned `submissions`, callables that each send a request. Send nothing yet.

        `send_planned_requests` will keep at most the target's `max_pending_requests` pending, and
        with `may_stop_early` also at most MIN_PREFETCH_COUNT.
        """
        self._plan = iter(submissions)
        self._next_submission = None
        self._max_prefetch_count = self.target.max_pending_requests
        if may_stop_early:
            self._max_prefetch_count = min(self._max_prefetch_count, MIN_PREFETCH_COUNT)

    def send_planned_requests(self) -> None:
        """Send planned requests until the plan ends or the number of pending ones is at its limit.

        The limit is MIN_PREFETCH_COUNT plus one per RESULTS_PER_EXTRA_PREFETCH results received, up
        to the maximum that `plan_requests` set. The next submission is generated but not yet sent.
        """
        # The limit starts low, since the diagnosis of an early failure waits behind them.
        extra_count = self._result_count // RESULTS_PER_EXTRA_PREFETCH
        limit = min(self._max_prefetch_count, MIN_PREFETCH_COUNT + extra_count)
        while True:
            submission = self._next_submission or next(self._plan, None)
            if submission is None or len(self._callbacks) >= limit:
                self._next_submission = submission
                return
            self._next_submission = None
            submission()
