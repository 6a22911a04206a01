"""Resolve the `mistake` value of a known deviation to mutations, without querying a target.

The value is a mutation's id or, in an older config, its description. Descriptions are therefore
stored data: one that is reworded must still resolve here. tests/stored/mutations.json pins them.
"""

import re
from collections.abc import Iterator

from tfidf_spec.core.options import OptionValues, build_reference
from tfidf_spec.diagnosis.mutations import formulas
from tfidf_spec.diagnosis.mutations.catalogue import list_mutations
from tfidf_spec.diagnosis.mutations.formulas import FormulaVariant
from tfidf_spec.diagnosis.mutations.idf_factors import generate_recomputed_idf_mutations
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.mutations.truncation import LENGTH_UNITS, create_truncation_mutation
from tfidf_spec.reference import Formula, Model

# Each pattern extracts measured parameters from an id or from a description.
TRUNCATION_LIMIT = re.compile(r"cut(?:-after:| after )([1-9][\d,]{0,14})")
BM25_PARAMETERS = re.compile(r"k1 ?= ?(\d+(?:\.\d+)?)(?::|, )b ?= ?(\d+(?:\.\d+)?)")


def find_mutations(
    stored: str, formula: Formula, options: OptionValues, model: Model | None
) -> list[Mutation]:
    """Return the mutations whose id or description is `stored`, or [] if none applies.

    `options` are the effective options, including the defaults. `model` is the fitted baseline,
    if there is one; the mutations that recompute its idf need it. Several results share one id
    and are alternative implementations of one bug: try each alone, and do not combine them.
    """
    for candidates in _generate_candidate_groups(stored, formula, options, model):
        matches = [
            mutation for mutation in candidates if stored in (mutation.id, mutation.description)
        ]
        if matches:
            return matches
    return []


def get_mutation_id(
    stored: str, formula: Formula, options: OptionValues, model: Model | None
) -> str | None:
    """Return the id of the mutation whose id or description is `stored`, or None if none applies.

    `options` must include the defaults. `model` is the fitted baseline, if there is one.
    """
    mutations = find_mutations(stored, formula, options, model)
    return mutations[0].id if mutations else None


def _generate_candidate_groups(
    stored: str, formula: Formula, options: OptionValues, model: Model | None
) -> Iterator[list[Mutation]]:
    """Lazily yield lists of mutations among which to search for the id or description `stored`.

    They are the catalogue, the formula variants, the truncations if `stored` contains a length
    limit, and the recomputed idfs if there is a `model`.
    """
    yield list_mutations(formula, options)
    yield _list_formula_mutations(stored, formula, options)
    if match := TRUNCATION_LIMIT.search(stored):
        limit = int(match[1].replace(",", ""))
        yield [create_truncation_mutation(unit, limit) for unit in LENGTH_UNITS]
    if model is not None:
        yield list(generate_recomputed_idf_mutations(model))


def _list_formula_mutations(stored: str, formula: Formula, options: OptionValues) -> list[Mutation]:
    """Return mutations to each other known idf and norm, and one that toggles `skips_empty`.

    If `stored` contains values for k1 and b, add each BM25 tf with those values, unless it is the
    configured one. The formula search can report these mutations, and the catalogue may lack them.
    """
    reference = build_reference(formula, options)
    configured = FormulaVariant.from_tfidf(reference)
    variants = [configured._replace(skips_empty=not configured.skips_empty)]
    variants += [configured._replace(idf=idf) for idf in formulas.IDF_EXPRESSIONS]
    variants += [configured._replace(norm=norm) for norm in formulas.NORMS]
    if match := BM25_PARAMETERS.search(stored):
        parameters = (("k1", float(match[1])), ("b", float(match[2])))
        for tf in formulas.BM25_TF_EXPRESSIONS:
            variants.append(configured._replace(tf=tf, parameters=parameters))
    return [
        mutation for variant in variants for mutation in variant.build_mutations(reference, options)
    ]
