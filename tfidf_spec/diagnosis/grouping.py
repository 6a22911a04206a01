"""Decide whether two findings have the same trigger, and so are reported as one."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from unicodedata import category

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import build_reference, get_stage_options, is_non_default
from tfidf_spec.core.rules import STAGES, UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.case_edits import find_special_characters
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.runner.evidence import ORDINARY_DOCUMENTS
from tfidf_spec.runner.finding import Finding

ANALYZER_STAGES = STAGES[:3]  # preprocess, tokenize and ngrams
# Options that select a code path of their own within the tf stage, and within the vocabulary stage.
TF_OPTIONS = ("binary", "sublinear_tf")
VOCABULARY_OPTIONS = get_stage_options("vocabulary")
# One alteration of the text gets the first rule if it leaves a new word, and otherwise the second.
ALTERED_TEXT_RULES = {"preprocess.verbatim", "tokenize.separators"}
# Pairs of rules that one line of code usually implements.
RELATED_RULE_PAIRS = [
    {"preprocess.accents-ascii", "preprocess.accents-unicode"},
    {"idf.smooth", "idf.unsmoothed"},
    {"norm.l1", "norm.l2"},
    {"vocabulary.min-df", "vocabulary.max-df"},
]


def have_same_trigger(earlier: Finding, later: Finding) -> bool:
    """Return whether the stages, rules and examples of two findings suggest a single bug.

    Findings of different stages do only if they have no hint, and either the same example or
    ALTERED_TEXT_RULES with similar special characters. Within a stage, the evidence is an equal or
    related rule, similar special characters (in the analyzer), or tf and vocabulary options that
    are shared or absent (after it). The arguments are not symmetric.
    """
    if earlier.stage != later.stage:
        if earlier.hint or later.hint:
            return False
        if {earlier.rule, later.rule} == ALTERED_TEXT_RULES:
            return _have_similar_characters(earlier, later)
        return earlier.case.key == later.case.key
    is_same_rule = earlier.rule == later.rule
    are_related_rules = {earlier.rule, later.rule} in RELATED_RULE_PAIRS

    if (
        "accepted" in (earlier.mismatch.kind, later.mismatch.kind)
        or earlier.rule == UNKNOWN_CAUSE_RULE
    ):
        is_same_kind = earlier.mismatch.kind == later.mismatch.kind
        return is_same_rule and is_same_kind and earlier.note == later.note
    if earlier.is_crash != later.is_crash:
        return is_same_rule
    if earlier.hint and later.hint:
        # Two mutations of the analyzer are two causes, even under one rule.
        return are_related_rules or (is_same_rule and earlier.stage not in ANALYZER_STAGES)
    if earlier.stage in ANALYZER_STAGES:
        if is_same_rule or are_related_rules or earlier.hint or later.hint:
            return is_same_rule or are_related_rules
        return _have_similar_characters(earlier, later)

    earlier_options = _get_code_path_options(earlier)
    later_options = _get_code_path_options(later)
    if are_related_rules or not earlier_options or not later_options:
        return True
    shared_characters = find_special_characters(earlier.case) & find_special_characters(later.case)
    return bool(earlier_options & later_options or shared_characters - {" "})


def find_mutation_with_same_trigger(context: DiagnosisContext, case: Case) -> Mutation | None:
    """Return a confirmed mutation whose trigger the shrunk, unexplained `case` needs, or None.

    Such a mutation changes the expected result of `case`, as it is or preprocessed, and not that of
    ordinary documents under the same options. It then describes the bug of `case` inexactly.
    """
    mutations = context.get_applicable_mutations(case)
    reference = build_reference(context.constraints.formula, case.options)

    def is_changed(probe_case: Case, mutation: Mutation) -> bool:
        """Return whether `probe_case` compares differently if `mutation` is left out."""
        others = [other for other in mutations if other is not mutation]
        mismatch = context.compare_case(probe_case, *mutations)
        return context.compare_case(probe_case, *others) != mismatch

    with suppress(Unsupported):
        ordinary_case = Case(ORDINARY_DOCUMENTS, ORDINARY_DOCUMENTS, case.options)
        ordinary_case = adapt_case(ordinary_case, context.constraints)
        preprocessed_case = case.map_documents(reference.preprocess)
        for mutation in mutations:
            if is_changed(case, mutation) or is_changed(preprocessed_case, mutation):
                if not is_changed(ordinary_case, mutation):
                    return mutation
    return None


def _have_similar_characters(earlier: Finding, later: Finding) -> bool:
    """Return whether the special characters of both examples fall into the same classes.

    The classes are ASCII and non-ASCII, or else the Unicode categories. Also return True if
    `earlier` has no special characters.
    """
    if not _classify_characters(earlier, str.isascii):
        return True
    return any(
        _classify_characters(earlier, classify) == _classify_characters(later, classify)
        for classify in (str.isascii, category)
    )


def _classify_characters(finding: Finding, classify: Callable[[str], Hashable]) -> set[Hashable]:
    """Return the set of `classify` results for the example's special characters, except " "."""
    return set(map(classify, find_special_characters(finding.case) - {" "}))


def _get_code_path_options(finding: Finding) -> set[str]:
    """Return the names of the non-default options in the example that select a code path.

    Those are binary, sublinear_tf and the options of the vocabulary stage. Unless `finding` is in
    that stage, the latter all become the one name "vocabulary", since they only remove terms.
    """
    names = {
        name
        for name, value in finding.case.options.items()
        if name in TF_OPTIONS + VOCABULARY_OPTIONS and is_non_default(name, value)
    }
    if finding.stage == "vocabulary":
        return names
    return {"vocabulary" if name in VOCABULARY_OPTIONS else name for name in names}
