"""Every fixed case, in groups, in the order in which they are asked.

An id is permanent: it names the same case in every release. New cases go into a new group, whose
`since` is the next revision.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tfidf_spec.cases import (
    bounds,
    characters,
    combinations,
    contexts,
    decisions,
    known_terms,
    numbers,
    sizes,
    twins,
    volume,
)
from tfidf_spec.cases.scope import Scope
from tfidf_spec.cases.typed_in import FILES, Example, examples
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import PLAIN

# Against a fitted model, the chapters that ask nothing but to transform.
MODEL_CHAPTERS = ("edges", "settings", "text", "sizes", "numbers", "volume", "predict", "thorough")
Build = Callable[[Scope], dict[str, Case]]


class Fixed(NamedTuple):
    id: str
    rule: str
    case: Case
    invalid: bool = False  # whether it has to be rejected
    since: int | None = None  # None for a case that is not the same in every run
    vectorizer: int = 0  # of a model that has several


class Group(NamedTuple):
    id: str
    chapter: str
    rule: str
    build: Build
    since: int | None = 2
    example: Example | None = None

    def cases(self, scope: Scope) -> list[Fixed]:
        invalid = bool(self.example and self.example.expect.rejected)
        found = []
        for name, whole in self.build(scope.unlimited).items():
            for number, case in enumerate(scope.within_limits(whole)):
                id = ":".join(filter(None, [self.id, name, f"{number or ''}"]))
                found.append(Fixed(id, self.rule, case, invalid, self.since))
        return found

    @property
    def is_thorough(self) -> bool:
        return self.chapter == "thorough"


def _typed_in(file: str) -> list[Group]:
    def build(example: Example, scope: Scope) -> dict[str, Case]:
        try:
            case = example.case(scope, plain=file == "edges")
        except Unsupported:
            return {}
        if example.expect.rejected or not case.transform or "fit_transform" not in scope.calls:
            return {"": case}
        return {"": case, "fit_transform": case.by_fit_transform()}

    # With the fewest options first, so that a cause is first met in its simplest form.
    ordered = sorted(examples(file), key=lambda example: len(example.options.keys() - PLAIN.keys()))
    return [Group(e.id, file, e.rule, partial(build, e), e.since, e) for e in ordered]


def _at_once(build: Build) -> Build:
    return lambda scope: combinations.by_fit_transform(scope, build(scope))


def _sized(dimension: sizes.Dimension, size: int) -> Group:
    both_ways = size < sizes.LARGE or dimension.id == "large-count"
    build = partial(dimension.cases, size, both_ways)
    return Group(f"{dimension.id}-{size}", "sizes", dimension.rule, build, since=1)


def _chapter(
    name: str, groups: list[tuple[str, str, Build]], thorough: bool = False
) -> list[Group]:
    return [Group(id, name, rule, build, None if thorough else 2) for id, rule, build in groups]


COMBINED, AT_ONCE = "transform.combinations", "transform.fit-transform"
SWEEP_RULES = {
    "characters": "tokenize.unicode",
    "characters-accents-unicode": "preprocess.accents-unicode",
    "characters-accents-ascii": "preprocess.accents-ascii",
    "characters-char": "ngrams.char-whitespace",
    "characters-char-wb": "ngrams.char-wb",
}
CALL_RULES = {
    "after_fit_transform": AT_ONCE,
    "refit": "transform.refit",
    "reconfigure": "transform.refit",
    "reuse": "transform.reuse",
    "interleave": "transform.independent",
}

_GROUPS = [
    *(group for file in FILES for group in _typed_in(file)),
    *_chapter(
        "settings",
        [
            ("every-term", "vocabulary.columns", known_terms.every_term),
            *((f"terms-for-{r}", r, partial(known_terms.written, r)) for r in known_terms.WRITINGS),
            ("own-stop-words", "tokenize.stop-words", known_terms.stop_words),
            ("own-min-df", "vocabulary.min-df", partial(bounds.of_df, "min_df")),
            ("own-max-df", "vocabulary.max-df", partial(bounds.of_df, "max_df")),
            ("own-max-features", "vocabulary.max-features", bounds.of_max_features),
        ],
    ),
    # Scores choose its documents, and their last bits may differ between machines.
    Group("decisions", "predict", "predict.label", decisions.near_a_tie, since=None),
    Group("scores", "predict", "predict.score", decisions.at_the_extremes, since=None),
    *_chapter(
        "state",
        [
            *((call, rule, partial(combinations.calls, call)) for call, rule in CALL_RULES.items()),
            ("repeats", "transform.independent", combinations.repeats),
        ],
    ),
    *_chapter(
        "combinations",
        [
            ("flags", COMBINED, combinations.flags),
            ("pairs", COMBINED, combinations.pairs),
            ("triples", COMBINED, combinations.triples),
            ("flags-at-once", AT_ONCE, _at_once(combinations.weighting_and_pairs_of_flags)),
            ("pairs-at-once", AT_ONCE, _at_once(combinations.pairs)),
        ],
    ),
    Group("seemingly-idle", "combinations", COMBINED, combinations.seemingly_idle, since=4),
    *_chapter(
        "text",
        [
            ("english-list", "tokenize.english", characters.english_list),
            ("short-carriers", "tokenize.separators", characters.short_carriers),
            ("long-carriers", "tokenize.separators", characters.long_carriers),
            ("lone-characters", "tokenize.unicode", characters.lone_characters),
            ("every-length", "tokenize.long-word", characters.every_length),
            ("chunk-edges", "tokenize.long-document", characters.chunk_edges),
            *(
                (name, rule, partial(characters.every_character, mode))
                for (name, rule), mode in zip(
                    SWEEP_RULES.items(), characters.TEXT_MODES, strict=True
                )
            ),
            ("twin-terms", "vocabulary.terms", twins.terms),
            ("twin-ngrams", "ngrams.word", twins.ngrams),
            ("twin-documents", "transform.rows", twins.documents),
        ],
    ),
    Group("in-markup", "text", "preprocess.verbatim", known_terms.in_markup, since=3),
    Group("every-gap-between-words", "text", "tokenize.separators", contexts.gaps, since=5),
    Group("every-distance", "text", "tokenize.words", contexts.distances, since=5),
    Group("in-more-markup", "text", "preprocess.verbatim", contexts.markup, since=5),
    Group("misspellings", "text", "preprocess.verbatim", contexts.misspellings, since=5),
    Group("odd-stop-words", "text", "tokenize.stop-words", contexts.odd_stop_words, since=5),
    Group("every-run-of-kinds", "text", "tokenize.words", contexts.runs, since=5),
    Group("long-numbers", "text", "tokenize.word-characters", contexts.numbers, since=5),
    Group("documents-like-values", "text", "preprocess.verbatim", contexts.values, since=5),
    *(_sized(dimension, size) for dimension, size in sizes.SIZED if size < sizes.LARGE),
    *_chapter(
        "numbers",
        [
            ("every-width", "norm.large", numbers.every_width),
            ("every-n", "transform.large-batch", numbers.every_n),
            ("every-count", "tf.large", numbers.every_count),
            ("every-df", "idf.large", numbers.every_df),
            ("every-gap", "idf.large", numbers.every_gap),
        ],
    ),
    *_chapter("volume", [("zipf", COMBINED, volume.zipf)]),
    *(_sized(dimension, size) for dimension, size in sizes.SIZED if size == sizes.LARGE),
    *_chapter(
        "volume",
        [
            ("colliding-words", "vocabulary.large", volume.colliding_words),
            ("colliding-ngrams", "vocabulary.large", volume.colliding_ngrams),
        ],
    ),
    *_chapter(
        "thorough",
        [
            ("all-flags-at-once", AT_ONCE, _at_once(combinations.flags)),
            ("triples-at-once", AT_ONCE, _at_once(combinations.triples)),
            ("quadruples", COMBINED, combinations.quadruples),
            ("more-n", "idf.large", numbers.more_n),
            ("more-counts", "tf.large", partial(numbers.every_count, limit=2 * numbers.DENSE)),
            ("more-df", "idf.large", partial(numbers.every_df, limit=2 * numbers.DENSE)),
            *(
                (f"{side.id}-{sizes.LARGE}", side.rule, partial(side.cases, sizes.LARGE, True))
                for side in sizes.SIDE_DIMENSIONS
            ),
            *(
                (f"{each.id}-at-once", each.rule, _at_once(partial(each.cases, sizes.LARGE, False)))
                for each in sizes.DIMENSIONS
            ),
            *(
                (f"{each.id}-{size}", each.rule, partial(each.cases, size, False))
                for each, size in sizes.BEYOND
            ),
            *(
                (f"more-terms-for-{rule}", rule, partial(known_terms.written, rule, sample=5000))
                for rule in known_terms.WRITINGS
            ),
        ],
        thorough=True,
    ),
]
GROUPS = {group.id: group for group in _GROUPS}
