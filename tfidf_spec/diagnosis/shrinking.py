"""Reduce a failing case to a minimal one with the same kind of failure."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import (
    TF_ONLY_OPTIONS,
    WORD_LIST_OPTIONS,
    get_stage_options,
    has_english_stop_words,
    load_english_stop_words,
)
from tfidf_spec.diagnosis.case_edits import (
    extract_lowercase_words,
    filter_words,
    find_special_characters,
    simplify_characters,
)
from tfidf_spec.diagnosis.classification import IDF, TF, TF_OR_IDF
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.failures import ANALYZER, Failure, find_failure

# The work allowed for one failure. It is counted in characters, not time, to be deterministic.
SHRINK_BUDGET = 12_000_000
# The characters charged for each candidate, in addition to its size.
REQUEST_COST = 15_000
# The same for a target that declares itself slow.
SLOW_REQUEST_COST = 12 * REQUEST_COST

# The rounds of all reductions. They stop earlier if one round changes nothing.
MAX_ROUNDS = 3
# The documents per round whose text is reduced.
MAX_REDUCED_DOCUMENTS = 12
# The special characters per round that are replaced one at a time.
MAX_REPLACED_CHARACTERS = 12
# A batch of at most this many documents is also tried as the fitted corpus.
MAX_BATCH_SIZE_TO_FIT = 2
# A document that reaches both limits is reduced by words only, not by characters.
LONG_DOCUMENT_LENGTH = 300
LONG_DOCUMENT_WORD_COUNT = 30

# Above this case size, the words that are in no mismatching term are removed first.
WORD_FILTER_CASE_SIZE = 2000
# The mismatching terms that the first such attempt keeps.
WORD_FILTER_INITIAL_TERM_COUNT = 40
# An attempt that would keep this many words or more is skipped.
WORD_FILTER_WORD_LIMIT = 2000

# A longer list is first cut to its shortest failing prefix and suffix.
MAX_LENGTH_WITHOUT_BISECTION = 8
# The factor by which that search increases its distance from either end.
SEARCH_GROWTH_FACTOR = 8
# In a list of at least EARLY_STOP_LENGTH items, a pass ends after this many rejected deletions.
MAX_REJECTED_DELETIONS = 3
EARLY_STOP_LENGTH = 40
# If a pass ends that way in a list of at least this length, no smaller chunks are tried.
SIZE_LIMIT_LENGTH = 200

WORD_CHUNK_PATTERN = re.compile(r"\S+\s*|\s+")


def remove_passing_words(context: DiagnosisContext, case: Case) -> Case:
    """Return `case` with only the words of its mismatching terms, if each of those still fails.

    Otherwise return `case`, as also if it is small, has many such terms, or would not be halved.
    """
    mismatch = context.find_unexplained_mismatch(case)
    if case.size < SMALL_CASE_SIZE or not mismatch:
        return case
    if not 0 < len(mismatch.terms) < WORD_FILTER_WORD_LIMIT:
        return case
    kept_words = {word for term in mismatch.terms for word in term.split()}
    with suppress(Unsupported):
        filtered_case = context.constraints.validate_case(filter_words(case, kept_words))
        if 2 * filtered_case.size < case.size:
            remaining = context.find_unexplained_mismatch(filtered_case)
            if remaining and set(mismatch.terms) <= set(remaining.terms):
                return filtered_case
    return case


class Shrinker:
    """Reduces one failure. `failure` is the smallest so far, and `budget` the work that is left."""

    def __init__(
        self, context: DiagnosisContext, failure: Failure, budget: int = SHRINK_BUDGET
    ) -> None:
        """Start from `failure`. `budget` limits the total cost of the probes, in characters."""
        self.context = context
        self.failure = failure
        self.budget = budget

    @property
    def case(self) -> Case:
        """The smallest failing case so far."""
        return self.failure.case

    def shrink_failure(self) -> Failure:
        """Reduce the options, documents and text, and return the smallest failure found.

        Update `failure` and `budget`, for at most MAX_ROUNDS rounds. The kind is preserved, except
        that a TF_OR_IDF failure becomes TF if it persists with use_idf=False.
        """
        self._isolate_mismatch()
        if self.failure.kind == TF_OR_IDF:
            # If it still fails without idf, it is a TF failure.
            with suppress(Unsupported):
                tf_failure = find_failure(self.context, TF, self.case.with_options(use_idf=False))
                self.failure = tf_failure or self.failure
        for _ in range(MAX_ROUNDS):
            initial_key = self.case.key
            self._reduce_options()
            self._reduce_documents()
            self._reduce_texts()
            self._reduce_characters()
            if self.case.key == initial_key:
                break
        return self.failure

    def _try_candidate(self, candidate: Case) -> bool:
        """Adopt `candidate` if it is a new, supported case with the same failure kind and symptom.

        Return whether it was adopted. Executing it is charged to the budget. It is rejected without
        a request if the budget is spent, if it transforms no document, or if it introduces a fitted
        document with no token to an IDF failure.
        """
        if self.budget <= 0 or not candidate.transform or candidate.key == self.case.key:
            return False
        # An empty document counts toward n, so adding one could trigger another idf bug.
        if self.failure.kind == IDF:
            if _fits_tokenless_document(candidate) and not _fits_tokenless_document(self.case):
                return False
        request_cost = (
            SLOW_REQUEST_COST if self.context.constraints.declaration.slow else REQUEST_COST
        )
        self.budget -= candidate.size + request_cost
        try:
            failure = find_failure(self.context, self.failure.kind, candidate)
        except Unsupported:
            return False
        if failure is None or _get_symptom(failure) != _get_symptom(self.failure):
            return False
        self.failure = failure
        return True

    def _isolate_mismatch(self) -> None:
        """Try only the first mismatching document, then only the words of the mismatching terms.

        The second step runs only if the case is still larger than WORD_FILTER_CASE_SIZE.
        """
        case = self.case
        if row_indices := self.failure.mismatch.rows:
            document = case.transform[row_indices[0]]
            if not self._try_candidate(case.with_documents(document)):
                self._try_candidate(replace(case, transform=(document,)))

        terms = self.failure.mismatch.terms
        if self.case.size <= WORD_FILTER_CASE_SIZE or not terms:
            return
        # A missing term may fail only together with the term that received its count.
        all_terms = (
            self.context.find_unexplained_mismatch(self.case) or self.failure.mismatch
        ).terms
        for kept_terms in dict.fromkeys([terms[:WORD_FILTER_INITIAL_TERM_COUNT], terms, all_terms]):
            kept_words = {word for term in kept_terms for word in term.split()}
            if len(kept_words) >= WORD_FILTER_WORD_LIMIT:
                continue
            if self._try_candidate(filter_words(self.case, kept_words)):
                break

    def _reduce_options(self) -> None:
        """Simplify the options of the current case, keeping each change that preserves the failure.

        Try to disable the norm and, except for an IDF failure, the idf; to preprocess text that has
        special characters or strip_accents in advance; to remove each other option; to replace the
        vocabulary options by a fit on their terms; and to shorten word lists, including "english".
        """
        # Without idf and norm, no bug of those stages can affect the example.
        for name, disabled_value in self.context.constraints.tf_only_options.items():
            if name != "use_idf" or self.failure.kind != IDF:
                self._try_candidate(self.case.with_options(**{name: disabled_value}))
        if self.case.options.get("strip_accents") or find_special_characters(self.case):
            # The trigger may be the output of preprocessing, such as a longer word.
            preprocessed_case = self.case.map_documents(
                self.context.build_reference(self.case).preprocess
            )
            self._try_candidate(preprocessed_case.without_options("strip_accents"))
        for name in list(self.case.options):
            if name not in TF_ONLY_OPTIONS:
                with suppress(Unsupported):
                    self._try_candidate(
                        self.context.constraints.validate_case(self.case.without_options(name))
                    )
        self._replace_vocabulary_options()
        if has_english_stop_words(self.case.options):
            used_stop_words = extract_lowercase_words(self.case).intersection(
                load_english_stop_words()
            )
            for stop_words in (sorted(used_stop_words), load_english_stop_words()):
                if self._try_candidate(self.case.with_options(stop_words=stop_words)):
                    break
        for name in WORD_LIST_OPTIONS:
            self._reduce_word_list(name)

    def _replace_vocabulary_options(self) -> None:
        """Try to fit on the expected terms alone, in place of the options that select them.

        A failure that only needs some term to be outside the vocabulary needs no such option. This
        applies only to an ANALYZER failure in the weights of a target that learns its vocabulary.
        """
        case = self.case
        option_names = [name for name in get_stage_options("vocabulary") if name in case.options]
        if not (option_names and self.context.constraints.declaration.learns_vocabulary):
            return
        if self.failure.kind != ANALYZER or self.failure.mismatch.kind != "weight":
            return
        terms = self.context.executor.require_expected(case).terms
        self._try_candidate(replace(case, fit=tuple(terms)).without_options(*option_names))

    def _reduce_word_list(self, option_name: str) -> None:
        """Remove words from the option, if it is a list and the target accepts any value for it."""
        case = self.case
        word_list = case.options.get(option_name)
        if (
            isinstance(word_list, list)
            and self.context.constraints.allowed_values[option_name] is None
        ):
            self._reduce_list(word_list, lambda kept: case.with_options(**{option_name: kept}))

    def _reduce_documents(self) -> None:
        """Remove transformed, fitted and prior documents, in that order, while the case fails.

        Also try fitting on the transformed documents, if at most MAX_BATCH_SIZE_TO_FIT remain.
        """
        if self.case.fit == self.case.transform:
            self._reduce_case_documents(
                self.case.fit, lambda case, kept: case.with_documents(*kept)
            )
        self._reduce_case_documents(
            self.case.transform, lambda case, kept: replace(case, transform=kept)
        )
        self._reduce_case_documents(self.case.fit, lambda case, kept: replace(case, fit=kept))
        if len(self.case.transform) <= MAX_BATCH_SIZE_TO_FIT:
            self._try_candidate(self.case.with_documents(*self.case.transform))
        self._reduce_case_documents(
            self.case.prior_documents, lambda case, kept: replace(case, prior_documents=kept)
        )

    def _reduce_case_documents(
        self, documents: Sequence[str], replace_documents: Callable[[Case, tuple[str, ...]], Case]
    ) -> None:
        """Adopt a case with as few of `documents` as the search finds to preserve the failure.

        `replace_documents` returns the current case with a given subset in place of `documents`.
        """
        case = self.case
        self._reduce_list(documents, lambda kept: replace_documents(case, tuple(kept)))

    def _reduce_texts(self) -> None:
        """Remove words, then characters, from the first MAX_REDUCED_DOCUMENTS documents.

        Only removals that preserve the failure are kept. Long documents lose whole words only.
        """
        for document in self.case.documents[:MAX_REDUCED_DOCUMENTS]:
            self._reduce_text(document, WORD_CHUNK_PATTERN.findall(document))
        for document in self.case.documents[:MAX_REDUCED_DOCUMENTS]:
            if (
                len(document) < LONG_DOCUMENT_LENGTH
                or len(document.split()) < LONG_DOCUMENT_WORD_COUNT
            ):
                self._reduce_text(document, list(document))

    def _reduce_text(self, document: str, chunks: list[str]) -> None:
        """Shorten each copy of `document` in the current case, as far as the failure persists.

        `chunks`, such as words or characters, concatenate to `document` and are removed whole.
        """
        case = self.case

        def build_candidate(kept_chunks: list[str]) -> Case:
            """Return `case` with each copy of `document` replaced by the joined `kept_chunks`."""
            return case.map_documents(
                lambda text: "".join(kept_chunks) if text == document else text
            )

        self._reduce_list(chunks, build_candidate)

    def _reduce_characters(self) -> None:
        """Try to replace the special characters with simple ones, all at once or else singly.

        Only the first MAX_REPLACED_CHARACTERS are tried singly. Under a fixed vocabulary,
        lowercasing the documents is tried first.
        """
        if self.context.constraints.term_source.is_fixed:
            # Replacing a capital with "q" would take its word out of the fixed vocabulary.
            self._try_candidate(self.case.map_documents(str.lower))
        characters = sorted(find_special_characters(self.case))
        if not characters or self._try_candidate(simplify_characters(self.case, characters)):
            return
        if len(characters) > 1:
            for character in characters[:MAX_REPLACED_CHARACTERS]:
                self._try_candidate(simplify_characters(self.case, character))

    def _reduce_list[Item](
        self, items: Sequence[Item], build_candidate: Callable[[list[Item]], Case]
    ) -> None:
        """Adopt the case that `build_candidate` makes from a small failing subset of `items`.

        For a long list, find the shortest failing prefix, then its shortest failing suffix. Then
        delete chunks of decreasing size. The subset is never empty, and may not be minimal, since
        the budget and repeated rejections end the search early.
        """

        def try_items(candidate_items: list[Item]) -> bool:
            """Return whether `_try_candidate` accepts the case built from `candidate_items`."""
            return self._try_candidate(build_candidate(candidate_items))

        kept = list(items)
        if len(kept) > MAX_LENGTH_WITHOUT_BISECTION:
            prefix_length = _find_min_failing_size(len(kept), lambda size: try_items(kept[:size]))
            kept = kept[:prefix_length]
            suffix_length = _find_min_failing_size(len(kept), lambda size: try_items(kept[-size:]))
            kept = kept[-suffix_length:]
            if len(kept) > MAX_LENGTH_WITHOUT_BISECTION and try_items([kept[0], kept[-1]]):
                return

        chunk_size = len(kept) // 2
        while chunk_size > 0 and self.budget > 0:
            end = len(kept)
            rejected_count = 0
            while end > 0 and (
                rejected_count < MAX_REJECTED_DELETIONS or len(kept) < EARLY_STOP_LENGTH
            ):
                remaining = kept[: max(end - chunk_size, 0)] + kept[end:]
                if remaining and try_items(remaining):
                    kept = remaining
                else:
                    rejected_count += 1
                end -= chunk_size
            if rejected_count == MAX_REJECTED_DELETIONS and len(kept) >= SIZE_LIMIT_LENGTH:
                return  # the length itself is the trigger, and bisection has found it
            chunk_size = min(chunk_size // 2, len(kept) // 2)


def _find_min_failing_size(max_size: int, is_failing: Callable[[int], bool]) -> int:
    """Return the smallest size from 1 to `max_size` that fails, given that `max_size` does.

    Search exponentially from 1, then from `max_size`, and bisect the interval that remains.
    """
    passing_size = 0
    failing_size = 1
    while failing_size < max_size and not is_failing(failing_size):
        passing_size = failing_size
        failing_size *= SEARCH_GROWTH_FACTOR
    if failing_size >= max_size:
        failing_size = max_size
        offset = 1
        while max_size - offset > passing_size and is_failing(max_size - offset):
            failing_size = max_size - offset
            offset *= SEARCH_GROWTH_FACTOR
        passing_size = max(passing_size, max_size - offset)
    while failing_size - passing_size > 1:
        middle = (passing_size + failing_size) // 2
        if is_failing(middle):
            failing_size = middle
        else:
            passing_size = middle
    return failing_size


def _fits_tokenless_document(case: Case) -> bool:
    """Return whether some fitted document has no two consecutive word characters."""
    return not all(re.search(r"\w\w", document) for document in dict.fromkeys(case.fit))


def _get_symptom(failure: Failure) -> str:
    """Return what shrinking must preserve: "numbers" for a feature mismatch, else its kind.

    A wrong rejection or acceptance counts as "numbers", since an empty vocabulary appears as one.
    """
    mismatch = failure.mismatch
    if mismatch.is_feature_mismatch or mismatch.kind in ("rejected", "accepted"):
        return "numbers"
    return mismatch.kind
