"""The baseline of a target that takes a count matrix."""

from collections.abc import Sequence
from functools import lru_cache

from tfidf_spec.cases.catalogue import CaseGroup, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.comparison.oracle import ExpectedResult
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import COUNTING_OPTIONS, CountDocument
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.errors import NoExpectedResult, Unsupported
from tfidf_spec.core.options import build_reference
from tfidf_spec.core.rules import RULES
from tfidf_spec.reference import Formula, Tfidf

# The most cells in one request of dense matrices: any, and one of a check.
MAX_DENSE_CELL_COUNT = 20_000_000
MAX_GENERATED_CELL_COUNT = 1_000_000


class CountBaseline(Baseline):
    """Converts each case to the count matrix that the target receives, and weighs only that."""

    def build_cases(self, group: CaseGroup, constraints: CaseConstraints) -> list[ConformanceCase]:
        """Return the cases of `group` that a count matrix can express; none expects a rejection.

        Return [] if the rule of `group` needs a capability that the target lacks, such as text. A
        target that takes only dense matrices gets no case of over MAX_GENERATED_CELL_COUNT cells.
        """
        if not constraints.has_capabilities(RULES[group.rule_id]):
            return []
        cases = [case for case in group.build_cases(constraints) if not case.expects_rejection]
        if constraints.takes_sparse_counts:
            return cases
        return [case for case in cases if self._count_cells(case.case) <= MAX_GENERATED_CELL_COUNT]

    def convert_case(self, case: Case) -> Case:
        """Return `case` with CountDocuments, and with its columns as the option `vocabulary`.

        Raise NoExpectedResult if it has no columns, and Unsupported if the target would receive
        over MAX_DENSE_CELL_COUNT cells of a dense matrix.
        """
        cell_count = self._count_cells(case)
        if cell_count > MAX_DENSE_CELL_COUNT and not self.constraints.takes_sparse_counts:
            raise Unsupported(
                f"a dense matrix of {cell_count:,} cells is over the limit of"
                f" {MAX_DENSE_CELL_COUNT:,}; use a sample"
            )
        try:
            return _convert_to_counts(case, self.config.formula)
        except ValueError as error:
            raise NoExpectedResult(str(error)) from error

    def compute_expected(
        self, case: Case, reference_class: type[Tfidf] = Tfidf, preferred_terms: Sequence[str] = ()
    ) -> ExpectedResult:
        """Return the result of `reference_class` on the count matrix of `case`.

        A term that has no column therefore does not count toward the document length L.
        `preferred_terms` is ignored. Raise ValueError for invalid input.
        """
        converted = _convert_to_counts(case, self.config.formula)
        return super().compute_expected(converted, reference_class)

    def _count_cells(self, case: Case) -> int:
        """Return the number of cells, zeros included, in the matrices of `case`; 0 if invalid."""
        try:
            columns = _convert_to_counts(case, self.config.formula).options["vocabulary"]
        except ValueError:
            return 0
        return len(columns) * (len(case.fit) + len(case.transform) + len(case.prior_documents))


@lru_cache(maxsize=8)  # the expected result, the request and the diagnosis need the same one
def _convert_to_counts(case: Case, formula: Formula) -> Case:
    """Return `case` with each document as the counts of the terms of its vocabulary.

    The reference applies the options in COUNTING_OPTIONS, which are then replaced by `vocabulary`.
    Raise ValueError if the vocabulary is empty.
    """
    reference = build_reference(formula, case.options)
    counts_by_document = get_term_counts(reference, case)
    fit_counts = [counts_by_document[document] for document in case.fit]
    terms = reference.select_vocabulary(fit_counts, *reference.compute_statistics(fit_counts))
    term_set = set(terms)

    def convert_document(document: str) -> CountDocument:
        """Return `document` as a CountDocument of its counts of the terms that have a column."""
        counts = counts_by_document[document]
        if not term_set.issuperset(counts):
            counts = {term: count for term, count in counts.items() if term in term_set}
        elif isinstance(document, CountDocument):
            return document
        return CountDocument.from_counts(counts)

    converted = case.map_documents(convert_document).without_options(*COUNTING_OPTIONS)
    return converted.with_options(vocabulary=terms)
