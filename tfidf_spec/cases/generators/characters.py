"""Cases that put each character in every kind of document for which a port may have a fast path."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.combinations import format_case_name
from tfidf_spec.cases.synthetic import list_power_of_two_boundaries
from tfidf_spec.cases.unicode import MIN_UNICODE_VERSION, get_version_characters
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues, load_english_stop_words

ASCII = "".join(map(chr, range(0x80)))
LATIN_1 = "".join(map(chr, range(0x80, 0x100)))
# Beyond Latin-1: all whitespace, the special case mappings, the first and last code points of
# each encoded length in UTF-8 and UTF-16, and a character of each general category.
WIDE_CHARACTERS = (
    "\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f"
    "\u205f\u3000\u180e\u200b\u200d\ufeff\u0130\u0131\u03a3\u1e9e\u212a\u2126\u01c5\u023a\u0178"
    "\u0100\u0120\u0141\u07fa\u0800\ud7a3\ue000\ufffd\ufffe\uffff\U00010000\U0010ffff\U00010400"
    "\u0416\u4e2d\uff21\ufb01\u2122\u0301\u0941\u093e\u20dd\u0664\u2167\u2460\u2019\u2014\u203f"
    "\u20ac\u02b0\u24b6\U0001f600\U00020000\U0001d7ce\U0001d165"
)
ALPHABETS = {"ascii": ASCII, "latin-1": LATIN_1, "wide": WIDE_CHARACTERS}
SIMD_BLOCK_SIZE = 64  # bytes in the widest vector register
# A corpus starts with this document, so that a small or fixed vocabulary has its words.
ANCHOR_DOCUMENT = "aa bb cc"

UNICODE_ACCENTS: OptionValues = {"strip_accents": "unicode"}
ASCII_ACCENTS: OptionValues = {"strip_accents": "ascii"}
CHAR_BIGRAMS: OptionValues = {"analyzer": "char", "ngram_range": (2, 2)}
CHAR_WB_BIGRAMS: OptionValues = {"analyzer": "char_wb", "ngram_range": (2, 2)}
WORD_OPTION_SETS: list[OptionValues] = [{}, UNICODE_ACCENTS, ASCII_ACCENTS]
CHARACTER_OPTION_SETS: list[OptionValues] = [CHAR_BIGRAMS, CHAR_WB_BIGRAMS]
ANALYZER_OPTION_SETS: list[OptionValues] = [{}, *CHARACTER_OPTION_SETS]
MAIN_OPTION_SETS = WORD_OPTION_SETS + CHARACTER_OPTION_SETS
EXTRA_OPTION_SETS: list[OptionValues] = [
    {"lowercase": False},
    {"ngram_range": (2, 2)},
    {**CHAR_BIGRAMS, **UNICODE_ACCENTS},
    {**CHAR_BIGRAMS, **ASCII_ACCENTS},
    {**CHAR_WB_BIGRAMS, **UNICODE_ACCENTS},
    {**CHAR_WB_BIGRAMS, **ASCII_ACCENTS},
]


def _build_corpus_cases(
    constraints: CaseConstraints,
    option_sets: Sequence[OptionValues],
    corpora: Mapping[str, Sequence[str]],
) -> dict[str, Case]:
    """Return a case for each pair of corpus and option set, keyed by "<corpus name>,<options>".

    Disallowed options are removed, and a target that does not take text gets only the first set.
    Each case is adapted, with use_idf=False and norm=None where allowed, or omitted if unsupported.
    """
    if constraints.declaration.input != "text":
        option_sets = option_sets[:1]
    cases = {}
    for options in map(constraints.filter_options, option_sets):
        for corpus_name, documents in corpora.items():
            case_name = f"{corpus_name},{format_case_name(options)}".strip(",")
            cases[case_name] = Case.from_documents(*documents, **options)
    return adapt_cases(cases, constraints, tf_only=True)


def _iter_chunks(items: Sequence[str], chunk_size: int) -> Iterator[Sequence[str]]:
    """Yield consecutive slices of up to `chunk_size` items; those of a string are strings."""
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def _has_decomposition(character: str) -> bool:
    """Return whether `character` has a Unicode decomposition and is not a Hangul syllable.

    Only newer Python versions report one for Hangul, and cases must not depend on the version.
    """
    return bool(unicodedata.decomposition(character)) and not "\uac00" <= character <= "\ud7a3"


@cache
def partition_characters(version: int) -> tuple[str, str, str]:
    """Partition the characters that Unicode `version` introduced into three strings.

    Return the alphanumeric characters that lowercasing or decomposition changes, the other
    alphanumeric characters, and the non-alphanumeric characters.
    """
    characters = get_version_characters(version)
    alphanumeric = "".join(filter(str.isalnum, characters))
    changed = "".join(
        character
        for character in alphanumeric
        if _has_decomposition(character) or character.lower() != character
    )
    unchanged = alphanumeric.translate(dict.fromkeys(map(ord, changed)))
    non_alphanumeric = "".join(character for character in characters if not character.isalnum())
    return changed, unchanged, non_alphanumeric


def build_unicode_sweep_cases(
    options: OptionValues, constraints: CaseConstraints
) -> dict[str, Case]:
    """Return cases that test the characters of each Unicode version that the target supports.

    They set `options`, and use_idf=False and norm=None, where allowed. Character analyzers get only
    a sample of the letters. With a pruned or fixed vocabulary, the word analyzer gets cases with
    each character beside a known word. Return {} if any of `options` other than ngram_range is not
    allowed, or if the vocabulary is fixed and the analyzer is not "word".
    """
    allowed_options = constraints.filter_options(options)
    if any(name not in allowed_options for name in options if name != "ngram_range"):
        return {}
    effective_options = constraints.get_effective_options(allowed_options)
    is_word_analyzer = effective_options["analyzer"] == "word"
    # binary=True hides a term's second occurrence, so each separator gets its own document.
    separators_per_document = 1 if effective_options.get("binary") else 100
    cases = {}
    for version in range(MIN_UNICODE_VERSION, constraints.unicode_version + 1):
        if is_word_analyzer:
            separator_documents = _build_separator_documents(version, separators_per_document)
            documents = _build_letter_run_documents(version) + separator_documents
        else:
            documents = _build_doubled_character_documents(version)
        if not constraints.term_source.is_fixed:
            cases[f"unicode-{version}"] = Case.from_documents(*documents, **allowed_options)
        if constraints.prunes_vocabulary and is_word_analyzer:
            transform = (*_build_letter_suffix_documents(version), *separator_documents)
            case = Case((ANCHOR_DOCUMENT,), transform, allowed_options)
            cases[f"unicode-{version},beside-known-words"] = case
    return adapt_cases(cases, constraints, tf_only=True)


def _build_letter_run_documents(version: int) -> list[str]:
    """Return documents whose words are runs of the alphanumeric characters of Unicode `version`.

    A target that treats one of the characters as a separator splits its word.
    """
    changed, unchanged, _ = partition_characters(version)
    runs = [*_iter_chunks(changed, 24), *_iter_chunks(unchanged, 24)]
    words = [f"aa{run}bb" for run in runs]
    return [" ".join(chunk) for chunk in _iter_chunks(words, 10)]


def _build_separator_documents(version: int, separators_per_document: int) -> list[str]:
    """Return documents with each non-alphanumeric character of `version` between two words."""
    _, _, non_alphanumeric = partition_characters(version)
    fragments = [f"aa{character}bb" for character in non_alphanumeric]
    return [f"{' '.join(chunk)} cc" for chunk in _iter_chunks(fragments, separators_per_document)]


def _build_letter_suffix_documents(version: int) -> list[str]:
    """Return documents with each alphanumeric character of `version` appended to a known word.

    The resulting word is unknown, so a weight for the known word exposes a wrong split.
    """
    changed, unchanged, _ = partition_characters(version)
    words = [f"aa{character}" for character in changed + unchanged]
    return [f"{' '.join(chunk)} cc" for chunk in _iter_chunks(words, 500)]


def _build_doubled_character_documents(version: int) -> list[str]:
    """Return documents of the characters of Unicode `version`, each doubled, 100 per document.

    Of the alphanumerics that lowercasing and decomposition do not change, every 50th is included.
    """
    changed, unchanged, non_alphanumeric = partition_characters(version)
    bigrams = [character * 2 for character in changed + non_alphanumeric + unchanged[::50]]
    return ["".join(chunk) for chunk in _iter_chunks(bigrams, 100)]


def build_short_context_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with each sample character alone, first, last, inside a word and doubled.

    The samples are ASCII, Latin-1 and selected wider characters. One more corpus pairs each of the
    first 256 code points with a non-ASCII character. There is a case per corpus and supported set
    of text options.
    """
    templates = ["{0}", "{0}aa bb", "bb aa{0}", "aa{0}bb cc", "aa{0}{0}bb cc", "aa {0} bb {0}{0}"]
    corpora = {}
    for name, alphabet in ALPHABETS.items():
        documents = [template.format(character) for character in alphabet for template in templates]
        corpora[name] = [ANCHOR_DOCUMENT, *documents]
    mixed_documents = [
        f"aa{character}bb {wide_character}"
        for wide_character in "é中😀"
        for character in ASCII + LATIN_1
    ]
    corpora["mixed"] = [ANCHOR_DOCUMENT, *mixed_documents]
    return _build_corpus_cases(constraints, MAIN_OPTION_SETS + EXTRA_OPTION_SETS, corpora)


def build_block_offset_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with each sample character at every offset of a 64-unit SIMD block.

    The units may be bytes, UTF-16 units or code points. There is a case per alphabet (ASCII,
    Latin-1, selected wider characters) and supported set of analyzer and strip_accents options.
    """

    def build_document(character: str) -> str:
        """Return a document that repeats `character` at every offset of a SIMD block."""
        # An odd period reaches every offset. For an even one, "a" shifts the second half by one.
        half = f"aa{character}" * (SIMD_BLOCK_SIZE // 2)
        tail = f"bb{character}" * SIMD_BLOCK_SIZE
        return f"cc {half}a{half} {tail}"

    corpora = {
        name: [ANCHOR_DOCUMENT, *map(build_document, alphabet)]
        for name, alphabet in ALPHABETS.items()
    }
    return _build_corpus_cases(constraints, MAIN_OPTION_SETS, corpora)


def _build_filler(length: int) -> str:
    """Return `length` ASCII characters that contain few tokens and end in a space."""
    period = "filler." + "." * 15 + " "
    repeat_count, remainder = divmod(length, len(period))
    return period * repeat_count + " " * remainder


def build_isolated_character_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases whose documents are ASCII filler with one special character at a given offset.

    It is a non-ASCII character, a capital or a whitespace pair, which a fast path may miss. Offsets
    reach 70,000, but the character analyzers get only documents under 1,200 characters. There is a
    case per supported set of text options, with use_idf=False and norm=None where allowed.
    """
    offsets = [
        *range(2 * SIMD_BLOCK_SIZE + 10),
        *list_power_of_two_boundaries(8, 12),
        *(1000, 10_000, 70_000),
    ]
    # In each fragment the special character is at index 2.
    fragments = ["aaÉbb", "aa中bb", "aa😀bb", "aaBbb", "aa\u00a0\u00a0bb", "aa \tbb"]
    documents = [ANCHOR_DOCUMENT]
    for offset in offsets:
        selected_fragments = fragments if offset < 10_000 else fragments[:2]
        for fragment in selected_fragments:
            prefix = _build_filler(max(offset - 2, 0)) + fragment[max(2 - offset, 0) :]
            documents.append(f"{prefix} {_build_filler(SIMD_BLOCK_SIZE)}cc")
            if offset < 1000:
                documents.append(prefix.removesuffix("bb"))
    short_documents = [document for document in documents if len(document) < 1200]
    word_cases = _build_corpus_cases(constraints, WORD_OPTION_SETS, {"words": documents})
    character_cases = _build_corpus_cases(
        constraints, CHARACTER_OPTION_SETS, {"characters": short_documents}
    )
    return word_cases | character_cases


def build_length_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with words, documents and whitespace runs of every length below 300.

    Lengths around the powers of two up to 4,096 are included too.
    """
    lengths = [*range(1, 300), *list_power_of_two_boundaries(9, 12)]
    corpora = {
        "words": [f"{letter * length} {'b' * length}C" for length in lengths for letter in "aé"],
        "documents": [f"{_build_filler(length)}aa Bb" for length in lengths],
        "gaps": [f"aa{' ' * length}bb" for length in lengths],
    }
    corpora = {name: [ANCHOR_DOCUMENT, *documents] for name, documents in corpora.items()}
    return _build_corpus_cases(constraints, ANALYZER_OPTION_SETS, corpora)


def build_chunk_boundary_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases in which indivisible sequences cross chunk boundaries of up to 4,096 bytes.

    The sequences are multibyte letters, the context of a final sigma, and whitespace runs.
    """
    # Each period has an odd length in bytes, so its repetitions reach every offset.
    periods = {"letters": "aé中𠀀bb ", "sigma": "ΑΣ.ΑΣ aa ", "spaces": "aa \t bb"}
    corpora = {name: [ANCHOR_DOCUMENT, period * 4200] for name, period in periods.items()}
    return _build_corpus_cases(constraints, ANALYZER_OPTION_SETS, corpora)


def build_english_stop_word_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with every "english" stop word, and words that are not in that list.

    Return {} if the target supports no such case.
    """
    non_stop_words = "did does doing don just ll ours ought shall theirs ve said like new oak"
    case = Case.from_documents(
        " ".join([*load_english_stop_words(), non_stop_words]), stop_words="english"
    )
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)
