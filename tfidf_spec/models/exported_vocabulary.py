"""The JSON that an application ships: {"vocabulary": ..., "idf": [...]}, which has no options."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

import msgspec

from tfidf_spec.core.config import Config
from tfidf_spec.core.display import (
    escape_unprintable,
    format_count,
    format_keyword_arguments,
    quote_text,
    truncate_text,
)
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula_metadata import CORPUS_VARIABLES, get_formula_metadata
from tfidf_spec.core.options import build_reference
from tfidf_spec.models.vectorizer_spec import (
    WORD_ANALYZER_OPTIONS,
    VectorizerSpec,
    map_idf_to_terms,
    read_options,
)
from tfidf_spec.reference import Model, Tfidf

MAX_QUOTED_LENGTH = 60  # characters of a term in a message


class ExportedVocabulary(msgspec.Struct):
    """The keys that are read. Any other, such as a classifier's coefficients, is ignored."""

    vocabulary: dict[str, int] | list[str]
    idf: list[float] | None = None


def parse_exported_vocabulary(content: Mapping[str, Any], config: Config) -> VectorizerSpec:
    """Return the vectorizer with the terms and idf in `content`, and the settings in `config`.

    An option that `config` does not set has its default. Raise SpecError if `content` is invalid,
    if the tf needs a statistic of the corpus, or if such a default cannot produce one of the terms.
    """
    try:
        # Not strict, since json.dump(default=str) writes NumPy's numbers as strings.
        exported = msgspec.convert(_convert_arrays(content), ExportedVocabulary, strict=False)
    except msgspec.ValidationError as error:
        raise SpecError(str(error)) from None
    options = read_options(config.formula_config, config.get_single_values().get)
    steps = build_reference(config.formula, options)
    for name in get_formula_metadata(steps.tf_function).variables:
        if name in CORPUS_VARIABLES:
            raise SpecError(f"the tf uses {name}, which only a model.json can store")
    if options["use_idf"] and exported.idf is None:
        raise SpecError('it has no "idf"; if the model has none, pass --set use_idf=false')

    terms = _list_terms(exported.vocabulary)
    idf = map_idf_to_terms(terms, exported.idf)
    for term, value in idf.items():
        if not isfinite(value):
            raise SpecError(f"the idf of {_quote_term(term)} is {value}, not a finite number")
    _reject_contradicted_defaults(terms, steps, config)
    model = Model(steps, terms, idf if options["use_idf"] else map_idf_to_terms(terms, None))
    return VectorizerSpec(model, config.formula_config, options)


def describe_assumptions(
    name: str, content: Mapping[str, Any], spec: VectorizerSpec, config: Config
) -> list[str]:
    """Return up to two sentences on the file `name`, each only if it has something to list.

    One has the options that `config` left to their defaults, and one the unread keys of `content`.
    """
    sentences = []
    assumed = {key: value for key, value in spec.options.items() if key not in config.options}
    if spec.options["analyzer"] != "word":
        assumed = {key: assumed[key] for key in assumed if key not in WORD_ANALYZER_OPTIONS}
    if assumed:
        sentences.append(
            f"No options are read from {name}. Assumed: {format_keyword_arguments(assumed)}."
            " To change one, pass --set OPTION=VALUE."
        )
    if unread_keys := [key for key in content if key not in ExportedVocabulary.__struct_fields__]:
        keys = truncate_text(escape_unprintable(", ".join(map(str, unread_keys))))
        sentences.append(f"These keys of {name} were not read: {keys}.")
    return sentences


def _convert_arrays(content: Mapping[str, Any]) -> Any:
    """Return a dict of the "vocabulary" and "idf" in `content`, with NumPy values as built-ins."""
    values = {key: content[key] for key in ExportedVocabulary.__struct_fields__ if key in content}
    return msgspec.to_builtins(values, enc_hook=lambda value: value.tolist())


def _list_terms(vocabulary: dict[str, int] | list[str]) -> list[str]:
    """Return the terms of `vocabulary`, {term: column} or a list, in column order.

    Raise SpecError if it is empty, repeats a term or a column, or has a gap in its columns from 0.
    """
    if not vocabulary:
        raise SpecError("its vocabulary is empty")
    if isinstance(vocabulary, list):
        [(term, count)] = Counter(vocabulary).most_common(1)
        if count > 1:
            raise SpecError(f"its vocabulary repeats the term {_quote_term(term)}")
        return vocabulary
    term_by_column: dict[int, str] = {}
    for term, column in vocabulary.items():
        if (other_term := term_by_column.setdefault(column, term)) != term:
            quoted_terms = f"{_quote_term(other_term)} and {_quote_term(term)}"
            raise SpecError(f"the terms {quoted_terms} both have column {column}")
    try:
        return [term_by_column[column] for column in range(len(vocabulary))]
    except KeyError as error:
        raise SpecError(
            f"no term has column {error}; {format_count(len(vocabulary), 'term')} must have the"
            f" columns 0 to {len(vocabulary) - 1}"
        ) from None


def _reject_contradicted_defaults(terms: list[str], steps: Tfidf, config: Config) -> None:
    """Raise SpecError if an option that `config` does not set keeps `steps` from producing a term.

    The column of such a term would always be 0, so a port that omits it would pass.
    """
    for term in terms:
        for name in _find_excluding_options(term, steps):
            if name not in config.options:
                default = format_keyword_arguments({name: getattr(steps.options, name)})
                raise SpecError(
                    f"its term {_quote_term(term)} cannot occur under the default {default};"
                    f" pass the options of the fit, as in --set {name}=VALUE"
                )


def _find_excluding_options(term: str, steps: Tfidf) -> Iterator[str]:
    """Yield the name of each option because of which `steps` does not find `term` in itself.

    Those are among lowercase, analyzer, ngram_range and token_pattern.
    """
    options = steps.options
    if options.lowercase and term != term.lower() and options.strip_accents is None:
        yield "lowercase"
    if options.analyzer != "word":
        if len(term) > options.ngram_range[1]:
            yield "ngram_range"
    elif term != term.strip():
        yield "analyzer"
    elif (tokens := steps.tokenize(term)) != [term]:
        if " ".join(tokens) != term:
            yield "token_pattern"
        elif len(tokens) > options.ngram_range[1]:
            yield "ngram_range"


def _quote_term(term: str) -> str:
    """Return `term` in quotes, escaped and cut to MAX_QUOTED_LENGTH characters."""
    return truncate_text(quote_text(term), MAX_QUOTED_LENGTH)
