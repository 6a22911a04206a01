"""The connection to an external program that implements the JSON Lines wire protocol."""

import json
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from math import nan
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from tfidf_spec.core.display import escape_unprintable, truncate_text
from tfidf_spec.core.errors import MalformedResult, SpecError
from tfidf_spec.core.protocol import (
    PROTOCOL_VERSION,
    Documents,
    Hello,
    Reply,
    Request,
    Welcome,
    WireReply,
    WireRequest,
    decode_option_value,
    encode_options,
)
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.targets.child_process import ChildProcess
from tfidf_spec.targets.target import TargetInfo, get_default_terms, parse_reply
from tfidf_spec.targets.transport import MEGABYTE, Transport

DEFAULT_TIMEOUT_SECONDS = 15.0
MAX_DISPLAYED_BYTES = 1000
ENCODING_HINT = "Set the stream's encoding in the program; the default may follow the locale"
ENCODING_PROBE_WORD = "caféчай"
# JSON allows these in a string, but some line readers split at them, as Node's readline does.
UNICODE_LINE_BREAKS = "\u0085\u2028\u2029"


class _PendingRequest(NamedTuple):
    line: bytes  # without its newline
    id: int = 0
    needs_terms: bool = False  # whether the reply must have `terms`
    default_terms: list[str] | None = None  # for a reply without `terms`


class ProgramTarget:
    """A connection that queues requests, and writes each once the previous one has its reply."""

    max_pending_requests = 64

    def __init__(self, command: Sequence[str], timeout: float | None, max_reply_mb: float) -> None:
        """Start `command` and read its declaration.

        `timeout` is in seconds per reply; None selects the default. Raise ValueError, or its
        subclass SpecError, if the program does not start or the handshake fails.
        """
        self._max_reply_mb = max_reply_mb
        self._max_line_bytes = int(max_reply_mb * MEGABYTE)
        self._pending_requests: deque[_PendingRequest] = deque()
        self._current_request = _PendingRequest(b"")  # the one whose reply is being read
        self._last_request_id = 0
        self._process = ChildProcess(
            command,
            lambda stream: stream.readline(self._max_line_bytes + 1),
            max_queued_replies=self.max_pending_requests,
            lockstep=True,
        )
        self._transport = Transport(
            process=self._process,
            name="the program",
            timeout=timeout or DEFAULT_TIMEOUT_SECONDS,
            fails_on_exit=False,  # the command may be a launcher whose child does the work
            timeout_hint=". Flush after each line",
            format_request=lambda: _format_line(self._current_request.line),
        )
        try:
            self._target_info = self._perform_handshake()
        except BaseException:
            self.close()
            raise

    def get_info(self) -> TargetInfo:
        """Return the TargetInfo with the declaration that the program sent in the handshake."""
        return self._target_info

    def send_request(self, request: Request, *, ascii_only: bool = False) -> None:
        """Queue `request`. `ascii_only` writes every non-ASCII character as a JSON escape.

        Raise SpecError if the request has a lone surrogate.
        """
        self._last_request_id += 1
        fields: dict[str, Any] = asdict(request)
        fields.update(id=self._last_request_id, options=encode_options(request.options))
        try:
            line = msgspec.json.encode(WireRequest(**fields))
        except UnicodeEncodeError as error:
            surrogate = ascii(error.object[error.start])
            raise SpecError(f"{surrogate} is a lone surrogate, which UTF-8 cannot encode") from None
        line = json.dumps(json.loads(line)).encode() if ascii_only else _escape_line_breaks(line)
        default_terms = get_default_terms(request)
        needs_terms = request.fit is not None and default_terms is None
        self._send_line(_PendingRequest(line, self._last_request_id, needs_terms, default_terms))

    def receive_result(self) -> TransformResult | ErrorResult:
        """Wait for the reply to the oldest pending request, and return it as a result.

        A rejection, decline, reported crash or malformed result is an ErrorResult. On a timeout, an
        exit or a protocol error, close the program and raise SpecError.
        """
        try:
            return self._convert_reply(self._receive_message(WireReply))
        except MalformedResult as error:
            return ErrorResult("malformed", str(error), error.rule)

    def check_encoding(self) -> None:
        """Close the program and raise SpecError if two probe requests show a non-UTF-8 stream.

        They have one non-ASCII word, as JSON escapes and as UTF-8. It must not come back with "?",
        nor only from the escapes. Do nothing for a built-in model or a program that takes counts.
        """
        declaration = self._target_info.declaration
        if declaration.built_in or declaration.input == "counts":
            return
        word = ENCODING_PROBE_WORD
        documents: Documents = [word, "oak"] if declaration.input == "text" else [[word], ["oak"]]
        request = Request(options={}, transform=documents, fit=documents)
        if not declaration.fits:
            request = replace(
                request, fit=None, vocabulary=[word], idf=[1.0], n=2, avg_L=1.0, avg_unique_L=1.0
            )
        terms_from_escapes = self._request_terms(request, ascii_only=True)
        terms_from_utf8 = self._request_terms(request, ascii_only=False)
        if any(term.startswith("caf") and "?" in term for term in terms_from_escapes):
            self._transport.raise_error(f"does not write its stdout as UTF-8. {ENCODING_HINT}")
        if word in terms_from_escapes and word not in terms_from_utf8:
            self._transport.raise_error(f"does not read its stdin as UTF-8. {ENCODING_HINT}")

    def close(self) -> None:
        """Close the program's stdin, wait up to EXIT_TIMEOUT_SECONDS, then kill its processes."""
        self._process.close()

    def _perform_handshake(self) -> TargetInfo:
        """Send Hello, and return a TargetInfo with the decoded declaration from the Welcome."""
        self._send_line(_PendingRequest(msgspec.json.encode(Hello(PROTOCOL_VERSION))))
        declaration = self._receive_message(Welcome).declaration
        options = dict(declaration.options)
        for name, values in declaration.options.items():
            if values != "any":
                options[name] = [decode_option_value(name, value) for value in values]
        return TargetInfo(
            replace(declaration, name=escape_unprintable(declaration.name), options=options)
        )

    def _request_terms(self, request: Request, *, ascii_only: bool) -> set[str]:
        """Execute `request` and return the set of terms in its result, empty for an ErrorResult."""
        self.send_request(request, ascii_only=ascii_only)
        result = self.receive_result()
        return (
            {*result.terms, *result.unmapped_terms}
            if isinstance(result, TransformResult)
            else set()
        )

    def _convert_reply(self, reply: WireReply) -> TransformResult | ErrorResult:
        """Return `reply` as a result: an ErrorResult if it reports a rejection, decline or crash.

        The program's messages are escaped for printing, and a null weight becomes NaN. Raise
        SpecError if the id is not the current request's or required `terms` are missing, and
        MalformedResult if the rows are invalid.
        """
        request = self._current_request
        if reply.id != request.id:
            self._transport.raise_error(f"answered request {request.id} with id {reply.id}")
        if reply.rejected is not None:
            return ErrorResult("rejected", f"a rejection: {escape_unprintable(reply.rejected)}")
        if reply.unsupported is not None:
            return ErrorResult("unsupported", escape_unprintable(reply.unsupported))
        if reply.error is not None:
            return ErrorResult("crash", f"a crash: {escape_unprintable(reply.error)}")
        if reply.terms is None and request.needs_terms:
            self._transport.raise_error("sent rows without `terms`")
        if reply.rows is not None:
            _replace_nulls_with_nan(reply.rows)
        adapter_reply = Reply(
            rows=reply.rows,
            terms=reply.terms,
            idf=reply.idf,
            labels=reply.labels,
            scores=reply.scores,
        )
        return parse_reply(adapter_reply, False, request.default_terms)

    def _send_line(self, request: _PendingRequest) -> None:
        """Record `request` as pending, and queue its line and a newline for the program's stdin."""
        self._pending_requests.append(request)
        self._process.send_message(request.line + b"\n")

    def _receive_message[Message](self, message_type: type[Message]) -> Message:
        """Dequeue the oldest pending request, and return its reply decoded as `message_type`.

        Raise MalformedResult for a duplicate JSON key, and SpecError for any protocol error.
        """
        self._current_request = self._pending_requests.popleft()
        line = self._receive_line()
        if message_type is WireReply:
            with suppress(ValueError, RecursionError, msgspec.MsgspecError):
                message = msgspec.json.decode(line, type=message_type)
                # msgspec drops a duplicate key silently, which shows as a missing colon.
                if msgspec.json.encode(message).count(b":") == line.count(b":"):
                    return message
        return self._decode_with_diagnostics(line, message_type)

    def _receive_line(self) -> bytes:
        """Wait for the program's next line of stdout, and return it with its newline.

        Raise SpecError on a timeout, at the end of stdout, or if the line exceeds --max-reply-mb or
        only echoes the request.
        """
        request_line = self._current_request.line
        line = self._transport.receive_reply(len(request_line))
        if len(line) > self._max_line_bytes:
            self._transport.raise_error(
                f"sent a line of over {self._max_reply_mb:g} MB (see --max-reply-mb)"
            )
        if line.strip() == request_line:
            self._transport.raise_error("echoed its input")
        return line

    def _decode_with_diagnostics[Message](
        self, line: bytes, message_type: type[Message]
    ) -> Message:
        """Decode `line` with the slower standard parser, which accepts NaN and lone surrogates.

        Raise MalformedResult for a duplicate key, and SpecError if it is not a valid `message_type`
        or is a Welcome with another protocol version.
        """
        try:
            data = json.loads(line, object_pairs_hook=_reject_duplicate_keys)
        except UnicodeDecodeError:
            self._transport.raise_error(f"does not write its stdout as UTF-8. {ENCODING_HINT}")
        except (ValueError, RecursionError):
            self._transport.raise_error(
                f"printed a line that is not JSON (logs go to stderr): {_format_line(line)}"
            )
        if message_type is Welcome and isinstance(data, dict):
            version = data.get("protocol", PROTOCOL_VERSION)
            if version != PROTOCOL_VERSION:
                self._transport.raise_error(
                    f"uses protocol version {version!r}; this release supports {PROTOCOL_VERSION}"
                )
        try:
            return msgspec.convert(data, message_type)
        except (msgspec.ValidationError, UnicodeError) as error:
            self._transport.raise_error(
                f"sent an invalid message: {escape_unprintable(str(error))}: {_format_line(line)}"
            )


def _escape_line_breaks(line: bytes) -> bytes:
    """Return the JSON `line` with U+0085, U+2028 and U+2029 written as JSON escapes."""
    if line.isascii():
        return line
    for character in UNICODE_LINE_BREAKS:
        line = line.replace(character.encode(), b"\\u%04x" % ord(character))
    return line


def _replace_nulls_with_nan(rows: list[dict[str, float | None] | list[float | None]]) -> None:
    """Replace each weight of None in `rows` with NaN, in place."""
    for index, row in enumerate(rows):
        if isinstance(row, list):
            rows[index] = [nan if weight is None else weight for weight in row]
        elif None in row.values():
            rows[index] = {term: nan if weight is None else weight for term, weight in row.items()}


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the `pairs` of a JSON object as a dict. Raise MalformedResult if a key is repeated."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(duplicate_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise MalformedResult("vocabulary.columns", f"a row holds {duplicate_key!r} twice")
    return mapping


def _format_line(line: bytes) -> str:
    """Return a protocol `line` as escaped and truncated text for an error message."""
    return truncate_text(
        escape_unprintable(line[:MAX_DISPLAYED_BYTES].decode(errors="replace").strip())
    )
