"""Cases that are each large in one dimension, such as word length, term count or batch size."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.cases.unicode import FIRST_CJK_CODE_POINT
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues

SMALL_SIZE = 300  # exceeds 8 bits
MEDIUM_SIZE = 5000  # exceeds common buffer and chunk sizes
LARGE_SIZE = 66_000  # exceeds 16 bits
VERY_LARGE_SIZE = 270_000  # exceeds 18 bits
HUGE_SIZE = 1_100_000  # exceeds 20 bits


def _build_long_word_case(size: int) -> Case:
    """Return a case with words that differ only after a common prefix of `size` letters."""
    prefix = "a" * size
    return Case.from_documents(f"{prefix}b {prefix}c {prefix}c dd")


def _build_long_document_case(size: int) -> Case:
    """Return a case of two long documents, each with only a few distinct words.

    The first has `16 * size` spaces between two words. The second has about `size` characters with
    a period of 7, so some chunk boundary falls inside a word.
    """
    return Case.from_documents("aa" + " " * (16 * size) + "bb cc", "ddddd.." * (size // 7) + "ee")


def _build_many_tokens_case(size: int) -> Case:
    """Return a case with `size` tokens over about sqrt(size) terms, followed by one new term."""
    terms = generate_words(int(size**0.5) + 1)
    return Case.from_documents(" ".join((terms * len(terms))[:size]) + " zz")


def _build_many_ngrams_case(size: int) -> Case:
    """Return a case with `size` word bigrams in one document."""
    return _build_many_tokens_case(size).with_options(ngram_range=(2, 2))


def _build_many_characters_case(size: int) -> Case:
    """Return a case with `size` character bigrams in one document."""
    alphabet = "".join(chr(FIRST_CJK_CODE_POINT + index) for index in range(int(size**0.5) + 1))
    return Case.from_documents(
        (alphabet * len(alphabet))[:size] + "z", analyzer="char", ngram_range=(2, 2)
    )


def _build_large_count_case(size: int) -> Case:
    """Return a case that fits and transforms a document in which one term occurs `size` times."""
    return Case.from_documents("bb cc cc" + " aa" * size)


def _build_count_transform_case(count: int, **options: Any) -> Case:
    """Return a case that fits a short document and transforms one with a term count of `count`."""
    return Case(("aa bb cc",), _build_large_count_case(count).transform, options)


def _build_sublinear_count_case(size: int) -> Case:
    """Return a sublinear_tf=True case that transforms a document with a term count of `size`."""
    return _build_count_transform_case(size, sublinear_tf=True)


def _build_count_overflow_case(size: int) -> Case:
    """Return a binary=True case whose term count is the largest power of two up to `size`.

    That count, 2^k, wraps around to 0 in a k-bit counter.
    """
    return _build_count_transform_case(_round_down_to_power_of_two(size), binary=True)


def _build_count_ranking_case(size: int) -> Case:
    """Return a max_features=2 case whose top term has a total count that can overflow to 0.

    That count is the largest power of two up to `size`, divided between two fit documents.
    """
    half_of_occurrences = " aa" * (_round_down_to_power_of_two(size) // 2)
    fit = ("bb bb bb cc" + half_of_occurrences, "dd dd" + half_of_occurrences)
    return Case(fit, ("aa bb cc dd",), {"max_features": 2})


def _build_large_df_case(size: int) -> Case:
    """Return a case that fits `size` + 1 documents, in which one term has a df of 2^k + 1.

    2^k is the largest power of two up to `size`, so that df is 1 in a k-bit counter. Two other
    terms occur only in the first three documents and only in the remaining last ones.
    """
    power = _round_down_to_power_of_two(size)
    fit = ("aa bb bb",) * 3 + ("aa",) * (power - 2) + ("cc",) * (size - power)
    return Case(fit, ("aa bb cc",), {"use_idf": True})


def _build_large_vocabulary_case(size: int) -> Case:
    """Return a case with `size` terms, of which the last 20 are new in the second document."""
    terms = generate_words(size)
    return Case.from_documents(" ".join(terms[:-20]), " ".join(terms[-30:]), "aaaa aaaa baaa")


def _build_small_weight_case(size: int) -> Case:
    """Return an l2 case in which a rare term occurs `2 * size` times beside a common term.

    The common term's normalized weight is tiny, and the sum of squares can exceed 2^32.
    """
    fit = ("aa bb",) + ("bb",) * min(size // 4, 5000) + ("cc",) * 3
    return Case(fit, ("bb cc" + " aa" * (2 * size),), {"norm": "l2", "use_idf": True})


def _build_large_l2_norm_case(size: int) -> Case:
    """Return a norm="l2" case that transforms a document with a term count of `size`."""
    return _build_count_transform_case(size, norm="l2")


def _build_large_l1_norm_case(size: int) -> Case:
    """Return a norm="l1" case that transforms a document with a term count of `size`."""
    return _build_count_transform_case(size, norm="l1")


def _build_large_batch_case(size: int) -> Case:
    """Return a case that transforms `size` + 1 documents.

    They repeat with a period of 7, which exposes rows that are shifted by a round chunk size.
    """
    period = ("aa", "BB", "cc", "", "aa bb bb zz", "ee", "ff")
    return Case(("aa bb cc", "dd ee ff", "aa"), (period * size)[: size + 1], {"use_idf": True})


def _build_long_char_wb_word_case(size: int) -> Case:
    """Return an analyzer="char_wb" case with one word of about `size` letters."""
    word = "".join(generate_words(size // 4))
    return Case.from_documents(f"{word}z b", analyzer="char_wb", ngram_range=(2, 3))


def _build_large_max_features_case(size: int) -> Case:
    """Return a max_features=`size` case with `2 * size` terms, half of which occur twice."""
    terms = generate_words(2 * size)
    return Case((" ".join(terms), " ".join(terms[::2])), ("aaaa baaa",), {"max_features": size})


def _build_large_min_df_case(size: int) -> Case:
    """Return a min_df=`size` case with terms whose df is `size` - 1, `size` and `size` + 1."""
    return Case(("aa bb cc",) * (size - 1) + ("aa cc", "aa"), ("aa bb cc",), {"min_df": size})


def _build_large_vocabulary_option_case(size: int) -> Case:
    """Return a case whose `vocabulary` option lists `size` terms."""
    terms = generate_words(size)
    return Case.from_documents(" ".join(terms[::-7]), vocabulary=list(terms))


def _round_down_to_power_of_two(size: int) -> int:
    """Return the largest power of two that is at most `size`, which must be positive."""
    return 1 << (size.bit_length() - 1)


class Dimension(NamedTuple):
    """One quantity that a case can make large, with the function that builds the case."""

    id: str  # permanent: it is the prefix of case ids that users' configs store
    rule_id: str
    build_case: Callable[[int], Case]
    optional_options: OptionValues | None = None  # set only where the constraints allow them

    def build_cases(
        self, size: int, constraints: CaseConstraints, *, with_fit_transform: bool
    ) -> dict[str, Case]:
        """Return {"": this dimension's case of `size`, adapted to `constraints`}.

        Where allowed, it sets `optional_options`, and defaults to use_idf=False and norm=None.
        `with_fit_transform` adds a "fit_transform" variant. Unsupported cases are omitted.
        """
        case = self.build_case(size).with_options(
            **constraints.filter_options(self.optional_options or {})
        )
        cases = {"": case}
        if with_fit_transform:
            cases["fit_transform"] = case.as_fit_transform()
        return adapt_cases(cases, constraints, tf_only=True)


MAIN_DIMENSIONS = [
    Dimension("long-document", "tokenize.long-document", _build_long_document_case),
    Dimension("long-word", "tokenize.long-word", _build_long_word_case),
    Dimension("many-tokens", "tokenize.long-document", _build_many_tokens_case),
    Dimension("large-count", "tf.large", _build_large_count_case),
    Dimension("large-damped-count", "tf.large", _build_sublinear_count_case),
    Dimension("count-that-wraps", "tf.large", _build_count_overflow_case),
    Dimension("many-ngrams", "ngrams.word", _build_many_ngrams_case),
    Dimension("many-characters", "ngrams.char", _build_many_characters_case),
    Dimension("large-df", "idf.large", _build_large_df_case, {"min_df": 2}),
    Dimension("ranking-of-large-counts", "vocabulary.max-features", _build_count_ranking_case),
    Dimension(
        "large-vocabulary",
        "vocabulary.large",
        _build_large_vocabulary_case,
        {"norm": "l2", "use_idf": True},
    ),
    Dimension("large-square", "norm.large", _build_large_l2_norm_case),
    Dimension("large-sum", "norm.large", _build_large_l1_norm_case),
    Dimension("small-weight", "norm.large", _build_small_weight_case),
    Dimension(
        "large-batch",
        "transform.large-batch",
        _build_large_batch_case,
        {"norm": "l2", "sublinear_tf": True},
    ),
]
# The large quantity is an option's value or a char_wb word. A default check uses only SMALL_SIZE.
SECONDARY_DIMENSIONS = [
    Dimension("long-padded-word", "ngrams.char-wb", _build_long_char_wb_word_case),
    Dimension("large-limit", "vocabulary.max-features", _build_large_max_features_case),
    Dimension("large-bound", "vocabulary.min-df", _build_large_min_df_case),
    Dimension("large-given-vocabulary", "vocabulary.given", _build_large_vocabulary_option_case),
]
# Real inputs exceed 2^20 in these dimensions.
HUGE_DIMENSION_IDS = ("large-count", "large-damped-count", "large-df", "large-batch")


def get_thorough_size(dimension: Dimension) -> int:
    """Return the largest size at which a thorough check tests `dimension`."""
    return HUGE_SIZE if dimension.id in HUGE_DIMENSION_IDS else VERY_LARGE_SIZE
