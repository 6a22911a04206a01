"""Cases with near-duplicate terms, n-grams and documents, which differ at exactly one position.

They expose a lookup key that omits part of its input, such as a prefix, a sample or packed bits.
"""

from collections.abc import Sequence

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.synthetic import generate_random_words, generate_words
from tfidf_spec.core.case import Case

# The characters of each pair share their low 8 bits, low 16 bits, first UTF-16 unit or low 5 bits.
COLLIDING_CHARACTER_PAIRS = ["aš", "aѡ", "\u4e00\U00024e00", "\U00020000\U00020001", "q1", "éè"]


def _list_near_duplicates(text: str, indices: Sequence[int]) -> list[str]:
    """Return `text`, and for each of `indices` not at a space, a copy with "z" at that index."""
    copies = [text[:index] + "z" + text[index + 1 :] for index in indices if text[index] != " "]
    return [text, *copies]


def _build_text(length: int) -> str:
    """Return `length` characters of pseudorandom words that lack "z" and end in a letter."""
    return " ".join(generate_random_words("twins", length)).replace("z", "y")[: length - 1] + "y"


def build_term_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with sets of words that differ in one character, or in character order.

    Case "fitted" fits all words, "unseen" fits one per set, and "stop_words" and "vocabulary" list
    one per set in that option. Unsupported cases are omitted.
    """
    letters = _build_text(400).replace(" ", "")
    original_words = [letters[:length] for length in (*range(2, 41), 64, 65, 130, 300)]
    documents = [" ".join(_list_near_duplicates(word, range(len(word)))) for word in original_words]
    for pair in COLLIDING_CHARACTER_PAIRS:
        colliding_words = [
            _embed_character(character, index, 5) for index in range(5) for character in pair
        ]
        documents.append(" ".join(colliding_words))
    documents.append("ab ba abc acb bac bca cab cba aab aba baa ad bc")  # equal character sums

    fitted_case = Case.from_documents(*documents)
    cases = {
        "fitted": fitted_case,
        # Only one word of each set of near-duplicates is fitted.
        "unseen": Case((" ".join(original_words), "bbabb ab"), tuple(documents)),
        "stop_words": fitted_case.with_options(stop_words=[*original_words, "bbabb", "ab"]),
        "vocabulary": fitted_case.with_options(vocabulary=[*original_words, "bbabb", "ab"]),
    }
    return adapt_cases(cases, constraints, tf_only=True)


def _embed_character(character: str, index: int, length: int) -> str:
    """Return a string of this `length` with `character` at `index` and "b" everywhere else."""
    return "b" * index + character + "b" * (length - index - 1)


def _list_near_duplicate_ngrams(word_pool: list[str], ngram_length: int) -> list[str]:
    """Return variants of the n-gram of the first `ngram_length` words of `word_pool`.

    Each has one word replaced: an inner word by the first 10 of `word_pool`, and the first or last
    word by all of `word_pool` (by its first 300 if `ngram_length` exceeds 3).
    """
    ngrams = []
    for index in range(ngram_length):
        # Many distinct words at the first and last index overflow the bits of a packed key.
        if index not in (0, ngram_length - 1):
            replacements = word_pool[:10]
        elif ngram_length > 3:
            replacements = word_pool[:300]
        else:
            replacements = word_pool
        prefix = word_pool[:index]
        suffix = word_pool[index + 1 : ngram_length]
        ngrams += [" ".join([*prefix, word, *suffix]) for word in replacements]
    return ngrams


def build_ngram_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases whose n-grams differ in a single word or character, for n from 2 to 8.

    There is one per analyzer and n, and one with ngram_range=(1, 8). Unsupported ones are omitted.
    """
    word_pool = generate_words(1100)
    characters = "\0b" + "".join(COLLIDING_CHARACTER_PAIRS)
    cases = {}
    for length in range(2, 9):
        word_ngrams = _list_near_duplicate_ngrams(word_pool, length)
        cases[f"words,{length}"] = Case.from_documents(*word_ngrams, ngram_range=(length, length))
        character_ngrams = [
            _embed_character(character, index, length)
            for index in range(length)
            for character in characters
        ]
        for analyzer in ("char", "char_wb"):
            cases[f"{analyzer},{length}"] = Case.from_documents(
                *character_ngrams, analyzer=analyzer, ngram_range=(length - 1, length)
            )
    cases["words,1-8"] = Case.from_documents(
        " ".join(word_pool[:12]), " ".join(word_pool[:7]), ngram_range=(1, 8)
    )
    return adapt_cases(cases, constraints, tf_only=True)


def build_document_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases whose documents differ in one character, or in word order, case or spacing."""
    documents = []
    for length in (20, 100, 600):
        documents += _list_near_duplicates(_build_text(length), range(length))
    for length in (2100, 70_000):
        indices = [*range(0, length, length // 3 + 1), -2]
        documents += _list_near_duplicates(_build_text(length), indices)
    rearrangements = ["aa bb", "bb aa", "AA bb", "aa bb ", "aa bb bb", "aa aa bb", "aabb", "aab b"]
    options = constraints.filter_options({"ngram_range": (1, 2), "lowercase": False})
    cases = {
        "text": Case.from_documents(*documents),
        "words": Case.from_documents(*rearrangements, **options),
    }
    return adapt_cases(cases, constraints, tf_only=True)
