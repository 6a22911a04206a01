"""The adapter interface, and the messages of the wire protocol.

The names, fields and docstrings of the message classes are published in docs/protocol.schema.json.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Protocol, TypedDict

import msgspec
from msgspec import Meta, Struct

from tfidf_spec.core.count_document import COUNTING_OPTIONS
from tfidf_spec.core.options import OPTIONS

PROTOCOL_VERSION = 1
# The smallest value that a declaration may give each size limit.
MIN_LIMITS = {"max_documents": 50, "max_terms": 200, "max_term_length": 32}
DF_BOUNDS = ("min_df", "max_df")

Call = Literal["fit_transform", "after_fit_transform", "refit", "reuse", "interleave"]
TokensOrCounts = Annotated[
    list[Any], Meta(extra_json_schema={"items": {"type": ["string", "integer"]}})
]
Documents = list[str | TokensOrCounts | dict[str, Any]]  # a dict is a row of a table
Label = str | int | float | bool


class Declaration(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """What an implementation supports. An option that is not listed stays at its default."""

    name: str = ""
    input: Literal["text", "tokens", "counts"] = "text"
    fits: bool = True
    idf: bool = True
    rejects: bool = True
    precision: Literal["float64", "float32"] = "float64"
    options: dict[str, Literal["any"] | list[Any]] = {}
    calls: list[Call] = []
    slow: bool = False
    new_documents: bool = True  # False if it transforms only the documents that it was fitted on
    built_in: bool = False  # True if it holds one fitted model, and is sent only documents
    features: bool = True  # False if such a model gives only labels or scores
    max_documents: int | None = None  # in a fit, and in a batch
    max_terms: int | None = None  # distinct terms in a fit, and in a batch
    max_term_length: int | None = None  # in bytes of UTF-8

    def __post_init__(self) -> None:
        """Raise ValueError for an unknown option or a size limit below MIN_LIMITS.

        Also raise it for features=False without built_in=True, and for input="counts" with
        built_in=True or with an option that applies only to text.
        """
        if unknown_options := set(self.options) - OPTIONS.keys():
            raise ValueError(f"the declaration names an unknown option: {min(unknown_options)!r}")
        if not (self.features or self.built_in):
            raise ValueError("a declaration with features=False needs built_in=True")
        if self.input == "counts":
            if self.built_in:
                raise ValueError('a declaration with input="counts" cannot have built_in=True')
            if text_options := self.options.keys() & COUNTING_OPTIONS:
                raise ValueError(f'with input="counts", {min(text_options)} is not an option')
        for name, limit in self.limits.items():
            if limit < MIN_LIMITS[name]:
                minimum = MIN_LIMITS[name]
                raise ValueError(f"{name}={limit} is too small; the minimum is {minimum}")

    @property
    def limits(self) -> dict[str, int]:
        """The size limits that are declared, by field name."""
        return {name: limit for name in MIN_LIMITS if (limit := getattr(self, name)) is not None}

    @property
    def learns_vocabulary(self) -> bool:
        """Whether the implementation fits a vocabulary and idf on the documents of a request."""
        return self.fits and not self.built_in

    @property
    def can_reject(self) -> bool:
        """Whether the implementation can be tested for rejecting invalid input.

        It must declare `rejects`, fit its own vocabulary, and take text or tokens, not counts.
        """
        return self.rejects and self.learns_vocabulary and self.input != "counts"


class Request(Struct, kw_only=True, omit_defaults=True):
    """Fit on `fit`, or take `vocabulary` and `idf` as they are; then transform `transform`.

    Under input="counts", `vocabulary` is always set, and each document has a count for each term.
    """

    options: dict[str, Any]
    transform: Documents
    fit: Documents | None = None
    vocabulary: list[str] | None = None
    idf: list[float] | None = None
    call: str = "fit"
    other: Documents | None = None  # the documents of the additional calls that `call` names
    # Each of these accompanies `vocabulary` if the formula's tf uses it.
    n: int | None = None
    avg_L: float | None = None
    avg_unique_L: float | None = None


class Reply(Struct, kw_only=True):
    """An adapter's result for one request.

    `rows` has a term-to-weight mapping per document, or is a matrix with `terms` as its columns.
    `scores` has a number or a class-to-score mapping per document.
    """

    rows: Any = None
    terms: Any = None
    idf: Any = None
    labels: Any = None
    scores: Any = None


class Adapter(Protocol):
    """A Python target. `run` raises ValueError to reject a request, Unsupported to decline it."""

    declaration: Declaration

    def run(self, request: Request) -> Reply:
        """Fit as `request` specifies, and return the result for its `transform` documents.

        Raise ValueError to reject the request as invalid, or Unsupported to decline it.
        """
        ...


class Bound(TypedDict, total=False):
    """Exactly one of the two."""

    count: int
    proportion: float


class WireOptions(TypedDict, total=False):
    """An option that is absent has the implementation's own default."""

    lowercase: bool
    strip_accents: Literal["ascii", "unicode"] | None
    token_pattern: str
    stop_words: list[str] | None
    analyzer: Literal["word", "char", "char_wb"]
    ngram_range: tuple[int, int]
    min_df: Bound
    max_df: Bound
    max_features: int | None
    vocabulary: list[str] | None
    binary: bool
    sublinear_tf: bool
    use_idf: bool
    smooth_idf: bool
    log_base: float
    k1: float
    b: float
    discount_overlaps: bool
    norm: Literal["l1", "l2"] | None
    dtype: Literal["float64", "float32"]


class Hello(Struct):
    """The suite's first line."""

    protocol: int


class Welcome(Struct, forbid_unknown_fields=True):
    """The program's first line."""

    protocol: int
    declaration: Declaration


class WireRequest(Request, kw_only=True):
    """Each later line from the suite."""

    id: int
    options: WireOptions  # type: ignore[assignment]
    call: Literal["fit"] | Call = "fit"


class WireReply(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Holds an answer, or one of rejected, unsupported and error. A null number is NaN."""

    id: int
    rows: list[dict[str, float | None] | list[float | None]] | None = None
    terms: list[str] | None = None
    idf: list[float | None] | None = None
    labels: list[Label | list[Label]] | None = None
    scores: list[float | dict[str, float | None] | list[float | None] | None] | None = None
    rejected: str | None = None
    unsupported: str | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        """Raise ValueError unless the reply has either a result or exactly one message.

        A result is any of `rows`, `labels` and `scores`; a message is `rejected`, `unsupported`
        or `error`.
        """
        has_result = self.rows is not None or self.labels is not None or self.scores is not None
        messages = (self.rejected, self.unsupported, self.error)
        message_count = sum(message is not None for message in messages)
        if message_count != (0 if has_result else 1):
            raise ValueError("Expected exactly one of `rows`, `rejected`, `unsupported`, `error`")


def encode_options(options: Mapping[str, Any]) -> WireOptions:
    """Return a copy of `options` in their wire format, without names that WireOptions lacks.

    min_df and max_df become {"count": N} or {"proportion": P}, since many JSON parsers do not
    distinguish 1 from 1.0. Raise msgspec.ValidationError if a value does not match WireOptions.
    """
    encoded = dict(options)
    for name in DF_BOUNDS:
        if name in options:
            tag = "count" if isinstance(options[name], int) else "proportion"
            encoded[name] = {tag: options[name]}
    return msgspec.convert(encoded, WireOptions)


def decode_option_value(name: str, value: Any) -> Any:
    """Return a declared min_df or max_df `value` as an int count or a float proportion.

    Raise ValueError unless it is {"count": N} or {"proportion": P}. For any other option `name`,
    return `value` unchanged.
    """
    if name not in DF_BOUNDS:
        return value
    match value:
        case {"count": int(count)}:
            return count
        case {"proportion": int(proportion) | float(proportion)}:
            return float(proportion)
    raise ValueError(f'a value of {name} must be {{"count": N}} or {{"proportion": P}}')


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema of the four wire messages."""
    messages, definitions = msgspec.json.schema_components([Hello, Welcome, WireRequest, WireReply])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"tfidf-spec wire protocol, version {PROTOCOL_VERSION}",
        "anyOf": list(messages),
        "$defs": definitions,
    }
