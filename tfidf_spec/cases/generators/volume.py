"""Cases with large amounts of pseudorandom text, generated from a seed."""

from functools import cache
from itertools import pairwise

import numpy as np

from tfidf_spec.cases.adaptation import adapt_cases, uses_compact_character_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.combinations import format_case_name
from tfidf_spec.cases.synthetic import generate_random_words, generate_uniform_numbers
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues, load_english_stop_words

# A 32-bit hash of this many terms has 7 collisions on average, and none with probability 1/800.
COLLISION_TERM_COUNT = 240_000
BIGRAM_WORD_COUNT = 66_000  # exceeds 16 bits
WORDS_PER_STEP = 5000
ZIPF_OPTION_SETS: list[OptionValues] = [
    {},
    {"ngram_range": (1, 2), "stop_words": "english", "min_df": 2, "sublinear_tf": True},
    {"max_features": 700, "max_df": 0.1, "norm": "l1", "strip_accents": "unicode"},
    {"ngram_range": (1, 3), "min_df": 0.002, "max_features": 300, "binary": True},
    {"analyzer": "char_wb", "ngram_range": (2, 4), "min_df": 3},
    {"analyzer": "char", "ngram_range": (3, 3), "smooth_idf": False},
]


@cache
def generate_zipf_corpus(seed: str, document_count: int, max_word_count: int) -> tuple[str, ...]:
    """Return `document_count` documents, determined by `seed`, with Zipf-distributed words.

    Each has fewer than `max_word_count` words, possibly none. The words include stop words,
    capitals, accents, punctuation and single letters.
    """
    word_pool = generate_random_words("zipf", 20_000)
    word_pool[1:600:6] = load_english_stop_words()[::3][:100]
    word_pool[2::11] = [word.capitalize() for word in word_pool[:-2:11]]
    word_pool[5::23] = [word.replace("e", "é") + "," for word in word_pool[5::23]]
    word_pool[8::37] = [word[0] for word in word_pool[8::37]]
    # Both are log-uniform. Subtracting 0.2 makes some documents empty.
    lengths = (
        max_word_count ** generate_uniform_numbers(f"{seed} lengths", document_count) - 0.2
    ).astype(int)
    ranks = (len(word_pool) ** generate_uniform_numbers(seed, int(lengths.sum()))).astype(int) - 1
    tokens = [word_pool[rank] for rank in ranks.tolist()]
    offsets = [0, *lengths.cumsum().tolist()]
    return tuple(" ".join(tokens[start:end]) for start, end in pairwise(offsets))


def build_zipf_cases(constraints: CaseConstraints, seed: str = "zipf") -> dict[str, Case]:
    """Return cases on Zipf-distributed text from `seed`, omitting unsupported ones.

    There is one per sample option set, reduced to its allowed options. Case "many" fits 17,000
    short documents, and "fit_transform" passes 5,003 of them in that call.
    """
    corpus = generate_zipf_corpus(seed, 1500, 80)
    cases = {}
    for options in map(constraints.filter_options, ZIPF_OPTION_SETS):
        is_word_analyzer = constraints.get_effective_options(options)["analyzer"] == "word"
        documents = corpus if is_word_analyzer else corpus[:300]
        fit = documents[: len(documents) * 4 // 5]
        transform = documents[len(documents) // 2 :]
        cases[format_case_name(options)] = Case(fit, transform, options)
    short_documents = generate_zipf_corpus(f"{seed} many", 17_000, 5)
    cases["many"] = Case(short_documents, short_documents[-4500:])
    if "fit_transform" in constraints.supported_calls:
        case = Case(short_documents[:5003], (), constraints.filter_options({"min_df": 2}))
        cases["fit_transform"] = case.as_fit_transform()
    return adapt_cases(cases, constraints)


def build_word_collision_cases(
    constraints: CaseConstraints, seed: str = "words"
) -> dict[str, Case]:
    """Return {"": a case with enough random terms to collide in a 32-bit hash}; {} if unsupported.

    They share one document, so they collide in its count table as well as in the vocabulary. It
    also transforms unseen words, which are set as stop words where that is allowed.
    """
    fit_words = generate_random_words(seed, COLLISION_TERM_COUNT)
    if uses_compact_character_cases(constraints):
        fit_words = _truncate_to_term_count(fit_words, constraints)
    document = " ".join(fit_words)
    unseen_words = generate_random_words(f"{seed} others", len(fit_words) // 4)
    options = constraints.filter_options({"stop_words": list(dict.fromkeys(unseen_words))})
    case = Case((document, "aa"), (document, " ".join(["aa", *unseen_words])), options)
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)


def _truncate_to_term_count(words: list[str], constraints: CaseConstraints) -> list[str]:
    """Return a prefix of `words` that yields COLLISION_TERM_COUNT distinct character n-grams.

    The prefix grows by WORDS_PER_STEP words, and ends early at a step that adds no new n-gram.
    Return all of `words` if neither happens.
    """
    terms: set[str] = set()
    for end in range(WORDS_PER_STEP, len(words), WORDS_PER_STEP):
        previous_count = len(terms)
        terms.update(
            constraints.text_analyzer.extract_terms(" ".join(words[end - WORDS_PER_STEP : end]))
        )
        if len(terms) >= COLLISION_TERM_COUNT or len(terms) == previous_count:
            return words[:end]
    return words


def build_ngram_collision_cases(
    constraints: CaseConstraints, seed: str = "ngrams"
) -> dict[str, Case]:
    """Return {"": a case with enough bigrams to collide in a 32-bit hash}.

    One word is paired with over 2^16 others, which overflows a packed key. The rest are random.
    Return {} if ngram_range allows neither (2, 2) nor (1, 2), or the case is unsupported.
    """
    if not any(constraints.allows_value("ngram_range", value) for value in [(2, 2), (1, 2)]):
        return {}
    word_pool = np.array(
        generate_random_words(seed, BIGRAM_WORD_COUNT) + load_english_stop_words()[:100],
        dtype=object,
    )
    random_pair_count = COLLISION_TERM_COUNT - 2 * BIGRAM_WORD_COUNT
    indices = (
        len(word_pool) * generate_uniform_numbers(f"{seed} pairs", random_pair_count)
    ).astype(int)
    shared_word_text = "aa " + " aa ".join(word_pool[:BIGRAM_WORD_COUNT])
    random_text = " ".join(word_pool[indices])
    options = {"ngram_range": (2, 2), **constraints.filter_options({"stop_words": "english"})}
    case = Case.from_documents(f"{shared_word_text} {random_text}", "aa aa", **options)
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)
