"""The exceptions that several packages share, and their formatting."""

from tfidf_spec.core.display import escape_unprintable


class SpecError(ValueError):
    """A usage error, or a failure to load or reach a target. Printed without a traceback."""


class Unsupported(Exception):
    """The implementation does not support this request: neither a pass nor a failure."""


class Declined(Unsupported):
    """The implementation declined a case that its own declaration allows."""


class NoExpectedResult(Unsupported):
    """The case has no expected result, as when its options leave an empty vocabulary."""


class MalformedResult(Exception):
    """A result whose structure violates the rule with the id `rule`, whatever its values."""

    def __init__(self, rule: str, message: str) -> None:
        """Store `message` as the exception's text, and `rule` as the id of the violated rule."""
        super().__init__(message)
        self.rule = rule


def describe_error(error: BaseException) -> str:
    """Return a description of `error` for the terminal, with control characters escaped.

    An exception of this module gives its message, and keeps its line breaks. MemoryError and
    KeyboardInterrupt give a fixed phrase. Any other gives "Type: message" on one line.
    """
    if isinstance(error, SpecError | MalformedResult | Unsupported):
        return "\n".join(escape_unprintable(line) for line in str(error).split("\n"))
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, KeyboardInterrupt):
        return "no verdict, because the run was interrupted"
    message = escape_unprintable(" ".join(str(error).split()))
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
