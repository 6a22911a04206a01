"""A correct port that is optimized for speed, and families of faults typical of such code.

The faults are in fast paths, lookup tables, hashed keys, chunking and caches. A family draws its
threshold, seed, character or position at random, so the suite cannot be fitted to one instance.

The target `tuned:Port` is correct, and `tuned:Drawn_17_3` has 3 faults, generated from seed 17.
A seed must keep its instance: never change the names or the order of the families, nor the order
in which a family draws from its random generator.
"""

import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property
from random import Random
from string import ascii_uppercase, punctuation
from typing import NamedTuple

import numpy as np
import port
from port import DEFAULT_TOKEN_PATTERN

LOG_TABLE = [0.0, *map(math.log, range(1, 4096))]
MAX_ASCII = 0x7F
MAX_LATIN1 = 0xFF
MAX_BMP = 0xFFFF
PLACEHOLDER = "\ue001"  # a private-use character, which is not whitespace


def look_up_log(number):
    return LOG_TABLE[number] if number < len(LOG_TABLE) else math.log(number)


class Port(port.Port):
    """The correct port, with fast paths for ASCII text, default options and small numbers."""

    def lowercase_text(self, text):
        if self.lowercase and text.isascii():
            return text.encode().lower().decode()
        return super().lowercase_text(text)

    def remove_accents(self, text):
        return text if text.isascii() else super().remove_accents(text)

    def tokenize_text(self, text):
        if self.token_pattern == DEFAULT_TOKEN_PATTERN and text.isascii():
            return re.findall(r"(?a)\w\w+", text)
        return super().tokenize_text(text)

    @cached_property
    def stop_word_set(self):
        return frozenset(self.resolve_stop_words())

    def remove_stop_words(self, tokens):
        if not self.stop_words:
            return tokens
        return [token for token in tokens if token not in self.stop_word_set]

    def build_word_ngrams(self, tokens):
        return tokens if self.ngram_range == (1, 1) else super().build_word_ngrams(tokens)

    def compute_idf(self, n, df):
        return look_up_log(n + self.smooth_idf) - look_up_log(df + self.smooth_idf) + 1

    def compute_tf(self, c, counts):
        c = 1 if self.binary else c
        return 1 + look_up_log(c) if self.sublinear_tf else c


class FaultFamily(NamedTuple):
    stage: str
    # Takes a random generator and a base class, and returns a subclass with one more fault.
    inject_fault: Callable[[Random, type], type]


FAMILIES: dict[str, FaultFamily] = {}


def register_family(name, stage):
    """Return a decorator that registers a function as the `inject_fault` of the family `name`."""

    def register_injector(inject_fault):
        FAMILIES[name] = FaultFamily(stage, inject_fault)
        return inject_fault

    return register_injector


def draw_threshold(rng, low, high):
    """Draw a log-uniform integer from `low` to `high`.

    Half of the time it is rounded down to a power of two, though not below `low`.
    """
    number = int(low * (high / low) ** rng.random())
    if rng.random() < 0.5:
        return max(low, 2 ** (number.bit_length() - 1))
    return number


def draw_fast_path(rng):
    """Draw the condition under which a document takes a faulty fast path.

    Return the largest code point that the path accepts, and a predicate on the document, which
    may also require a minimum or maximum length.
    """
    max_code_point = rng.choice([MAX_ASCII, MAX_LATIN1, MAX_BMP])
    length_bound = rng.choice([8, 16, 32, 64])
    min_length, end_length = rng.choice(
        [(0, math.inf), (0, length_bound), (length_bound, math.inf)]
    )

    def uses_fast_path(text):
        if not min_length <= len(text) < end_length:
            return False
        return max(map(ord, text), default=0) <= max_code_point

    return max_code_point, uses_fast_path


@cache
def list_characters(category_prefix):
    """Return the characters above U+00FF, up to Unicode 14, in a Unicode general category."""
    from tfidf_spec.cases.unicode import get_version_characters

    return [
        char
        for char in "".join(map(get_version_characters, range(6, 15)))
        if ord(char) > MAX_LATIN1 and unicodedata.category(char).startswith(category_prefix)
    ]


def draw_hash_function(rng, bit_count):
    """Draw a seeded CRC-32 or polynomial hash from strings to integers of `bit_count` bits."""
    seed = rng.getrandbits(32)
    multiplier = rng.randrange(1001, 99_999, 2)

    def compute_crc(text):
        return zlib.crc32(text.encode(errors="ignore"), seed) % 2**bit_count

    def compute_polynomial_hash(text):
        value = seed
        for char in text:
            value = (value * multiplier + ord(char)) % 2**32
        return value >> (32 - bit_count)

    return rng.choice([compute_crc, compute_polynomial_hash])


def merge_colliding_terms(counts, compute_key, first_term_by_key):
    """Return `counts` with each term replaced by the first term that had the same key.

    New keys are added to `first_term_by_key`.
    """
    merged_counts = Counter()
    for term, c in counts.items():
        merged_counts[first_term_by_key.setdefault(compute_key(term), term)] += c
    return merged_counts


@register_family("capital_missed_on_a_fast_path", stage="preprocess")
def skip_capital_on_fast_path(rng, base):
    max_code_point, uses_fast_path = draw_fast_path(rng)
    latin1_capitals = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÐÑÒÓÔÕÖØÙÚÛÜÝÞ"
    capital = rng.choice(ascii_uppercase if max_code_point == MAX_ASCII else latin1_capitals)

    class Faulty(base):
        def lowercase_text(self, text):
            if self.lowercase and capital in text and uses_fast_path(text):
                return capital.join(map(super().lowercase_text, text.split(capital)))
            return super().lowercase_text(text)

    return Faulty


@register_family("width_checked_on_a_prefix", stage="preprocess")
def detect_ascii_from_prefix(rng, base):
    prefix_length = draw_threshold(rng, 4, 4096)

    class Faulty(base):
        def lowercase_text(self, text):
            if self.lowercase and text[:prefix_length].isascii():
                return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
            return super().lowercase_text(text)

    return Faulty


@register_family("one_lane_of_a_block_not_lowercased", stage="preprocess")
def skip_lowercasing_in_simd_lane(rng, base):
    block_size = rng.choice([8, 16, 32, 64])
    lane = rng.randrange(block_size)

    class Faulty(base):
        def lowercase_text(self, text):
            lowercased = super().lowercase_text(text)
            if len(text) < block_size or lowercased == text or not text.isascii():
                return lowercased
            chars = list(lowercased)
            end = len(text) // block_size * block_size
            chars[lane:end:block_size] = text[lane:end:block_size]
            return "".join(chars)

    return Faulty


@register_family("gap_in_the_case_table", stage="preprocess")
def omit_case_table_entry(rng, base):
    capital = rng.choice([char for char in list_characters("Lu") if char.lower() != char])

    class Faulty(base):
        def lowercase_text(self, text):
            return capital.join(map(super().lowercase_text, text.split(capital)))

    return Faulty


@register_family("gap_in_the_accent_table", stage="preprocess")
def omit_accent_table_entry(rng, base):
    mode = rng.choice(["unicode", "ascii"])
    accented_letters = [
        char for char in list_characters("Ll") if unicodedata.normalize("NFKD", char)[0].isascii()
    ]
    letter = rng.choice(accented_letters)

    class Faulty(base):
        def remove_accents(self, text):
            if self.strip_accents == mode:
                text = text.replace(letter, "")
            return super().remove_accents(text)

    return Faulty


@register_family("separator_taken_for_a_letter", stage="tokenize")
def treat_separator_as_letter(rng, base):
    max_code_point, uses_fast_path = draw_fast_path(rng)
    ascii_separators = punctuation.replace("_", "\x7f")
    separator = rng.choice(ascii_separators if max_code_point == MAX_ASCII else "×÷¡§¬®°±´¶·»¿")

    class Faulty(base):
        def tokenize_text(self, text):
            has_default_pattern = self.token_pattern == DEFAULT_TOKEN_PATTERN
            if has_default_pattern and separator in text and uses_fast_path(text):
                return re.findall(f"[\\w{re.escape(separator)}]{{2,}}", text)
            return super().tokenize_text(text)

    return Faulty


@register_family("gap_in_the_letter_table", stage="tokenize")
def omit_letter_table_entry(rng, base):
    letter = rng.choice(list_characters(rng.choice(["Lo", "Ll", "N", "Lm"])))

    class Faulty(base):
        def tokenize_text(self, text):
            if self.token_pattern == DEFAULT_TOKEN_PATTERN:
                text = text.replace(letter, " ")
            return super().tokenize_text(text)

    return Faulty


@register_family("token_buffer", stage="tokenize")
def truncate_tokens(rng, base):
    max_length = draw_threshold(rng, 16, 4096)

    class Faulty(base):
        def tokenize_text(self, text):
            return [token[:max_length] for token in super().tokenize_text(text)]

    return Faulty


@register_family("read_in_chunks", stage="tokenize")
def tokenize_in_chunks(rng, base):
    chunk_size = draw_threshold(rng, 256, 60_000)

    class Faulty(base):
        def tokenize_text(self, text):
            if len(text) <= chunk_size:
                return super().tokenize_text(text)
            tokens = []
            for start in range(0, len(text), chunk_size):
                tokens += super().tokenize_text(text[start : start + chunk_size])
            return tokens

    return Faulty


@register_family("last_token_lost_at_a_full_block", stage="tokenize")
def drop_last_token_at_block_boundary(rng, base):
    block_size = rng.choice([16, 32, 64, 128, 256])

    class Faulty(base):
        def tokenize_text(self, text):
            tokens = super().tokenize_text(text)
            if text[-1:].isalnum() and len(text) % block_size == 0:
                return tokens[:-1]
            return tokens

    return Faulty


@register_family("stop_words_by_hash", stage="tokenize")
def match_stop_words_by_hash(rng, base):
    compute_hash = draw_hash_function(rng, rng.choice([16, 20, 24]))

    class Faulty(base):
        @cached_property
        def stop_word_hashes(self):
            return set(map(compute_hash, self.resolve_stop_words()))

        def remove_stop_words(self, tokens):
            if not self.stop_words:
                return tokens
            return [token for token in tokens if compute_hash(token) not in self.stop_word_hashes]

    return Faulty


@register_family("ring_of_tokens_too_short", stage="ngrams")
def limit_ngram_ring_buffer(rng, base):
    capacity = rng.randrange(3, 8)

    class Faulty(base):
        def iter_windows(self, items, size):
            windows = super().iter_windows(items, size)
            return windows if size <= capacity else [window[-capacity:] for window in windows]

    return Faulty


@register_family("ngrams_stop_at_a_shard", stage="ngrams")
def build_ngrams_per_shard(rng, base):
    shard_size = draw_threshold(rng, 64, 40_000)

    class Faulty(base):
        def build_word_ngrams(self, tokens):
            ngrams = []
            for start in range(0, len(tokens), shard_size):
                ngrams += super().build_word_ngrams(tokens[start : start + shard_size])
            return ngrams

    return Faulty


@register_family("whitespace_missed_on_a_fast_path", stage="ngrams")
def ignore_whitespace_on_fast_path(rng, base):
    whitespace = rng.choice("\x0b\x0c\x1c\x1d\x1e\x1f\x85\xa0")
    _, uses_fast_path = draw_fast_path(Random(rng.random()))

    def is_affected(text):
        if whitespace not in text:
            return False
        return uses_fast_path(text) if whitespace.isascii() else ord(max(text)) <= MAX_LATIN1

    class Faulty(base):
        def split_words(self, text):
            if not is_affected(text):
                return super().split_words(text)
            words = super().split_words(text.replace(whitespace, PLACEHOLDER))
            return [word.replace(PLACEHOLDER, whitespace) for word in words]

    return Faulty


@register_family("terms_by_hash", stage="vocabulary")
def key_terms_by_hash(rng, base):
    compute_hash = draw_hash_function(rng, rng.choice([24, 32, 32]))

    class Faulty(base):
        def count_terms(self, text):
            first_term_by_hash = vars(self).setdefault("first_term_by_hash", {})
            counts = super().count_terms(text)
            return merge_colliding_terms(counts, compute_hash, first_term_by_hash)

    return Faulty


@register_family("key_leaves_out_a_position", stage="vocabulary")
def omit_character_from_term_key(rng, base):
    omitted_index = rng.randrange(2, 40)

    def compute_key(term):
        return len(term), term[:omitted_index], term[omitted_index + 1 :]

    class Faulty(base):
        def count_terms(self, text):
            first_term_by_key = vars(self).setdefault("first_term_by_key", {})
            counts = super().count_terms(text)
            return merge_colliding_terms(counts, compute_key, first_term_by_key)

    return Faulty


@register_family("table_stops_growing", stage="vocabulary")
def cap_vocabulary_size(rng, base):
    max_terms = draw_threshold(rng, 200, 200_000)

    class Faulty(base):
        def learn_vocabulary(self, corpus_counts):
            return super().learn_vocabulary(corpus_counts)[:max_terms]

    return Faulty


OPTION_DEFAULTS = {
    "binary": False,
    "ngram_range": (1, 1),
    "stop_words": None,
    "lowercase": True,
    "strip_accents": None,
    "use_idf": True,
    "token_pattern": DEFAULT_TOKEN_PATTERN,
}


def has_non_default_options(vectorizer, option_names):
    """Return whether every one of `option_names` differs from its default on `vectorizer`."""
    return all(getattr(vectorizer, name) != OPTION_DEFAULTS[name] for name in option_names)


@register_family("bound_skipped_in_a_triple", stage="vocabulary")
def ignore_df_bound_with_options(rng, base, option_names=OPTION_DEFAULTS, option_count=2):
    """Ignore min_df or max_df if `option_count` options drawn from `option_names` are all set."""
    bound_name = rng.choice(["min_df", "max_df"])
    trigger_options = rng.sample(sorted(option_names), option_count)

    class Faulty(base):
        def is_within_df_bounds(self, term):
            if has_non_default_options(self, trigger_options):
                setattr(self, bound_name, 1 if bound_name == "min_df" else 1.0)
            return super().is_within_df_bounds(term)

    return Faulty


def decrement_sublinear_count(base, affected_count):
    """Return a subclass of `base` whose sublinear tf of `affected_count` is that of one less."""

    class Faulty(base):
        def compute_tf(self, c, counts):
            if c == affected_count and self.sublinear_tf:
                c -= 1
            return super().compute_tf(c, counts)

    return Faulty


@register_family("log_table_off_by_one", stage="tf")
def corrupt_last_log_table_entry(rng, base):
    return decrement_sublinear_count(base, draw_threshold(rng, 8, 2048))


@register_family("counts_saturate", stage="tf")
def saturate_counts(rng, base, threshold_range=(15, 65_000)):
    max_count = draw_threshold(rng, *threshold_range)

    class Faulty(base):
        def compute_tf(self, c, counts):
            return super().compute_tf(min(c, max_count), counts)

    return Faulty


def decrement_df(base, affected_df):
    """Return a subclass of `base` whose idf at `affected_df` is that of one document less."""

    class Faulty(base):
        def compute_idf(self, n, df):
            return super().compute_idf(n, df - 1 if df == affected_df else df)

    return Faulty


@register_family("idf_table_off_by_one", stage="idf")
def corrupt_last_idf_table_entry(rng, base):
    return decrement_df(base, draw_threshold(rng, 8, 2048))


def compute_partial_df(compute_df, corpus_counts, document_count):
    """Return the df over the first `document_count` documents, and 1 for any other term."""
    df_of_one = Counter(dict.fromkeys(compute_df(corpus_counts), 1))
    return df_of_one | compute_df(corpus_counts[:document_count])


@register_family("last_shard_left_out_of_df", stage="idf")
def omit_last_shard_from_df(rng, base):
    shard_size = draw_threshold(rng, 16, 30_000)

    class Faulty(base):
        def compute_df(self, corpus_counts):
            full_shard_count = len(corpus_counts) // shard_size
            document_count = full_shard_count * shard_size or len(corpus_counts)
            return compute_partial_df(super().compute_df, corpus_counts, document_count)

    return Faulty


@register_family("n_rounded_when_large", stage="idf")
def round_large_n(rng, base):
    min_n = draw_threshold(rng, 100, 50_000)

    class Faulty(base):
        def compute_idf(self, n, df):
            return super().compute_idf(n if n < min_n else n | 0b111, df)

    return Faulty


@register_family("tail_of_the_vector_loop_skipped", stage="norm")
def skip_simd_remainder_in_norm(rng, base):
    lane_count = rng.choice([4, 8, 16])
    min_width = draw_threshold(rng, 16, 2048)

    class Faulty(base):
        def compute_norm(self, weights):
            if len(weights) >= min_width:
                weights = weights[: len(weights) // lane_count * lane_count]
            return super().compute_norm(weights)

    return Faulty


@register_family("wide_rows_summed_in_float32", stage="norm")
def round_norm_of_wide_rows(rng, base):
    max_exact_width = draw_threshold(rng, 16, 4000)

    class Faulty(base):
        def compute_norm(self, weights):
            norm = super().compute_norm(weights)
            return float(np.float32(norm)) if len(weights) > max_exact_width else norm

    return Faulty


@register_family("row_cache_keyed_by_a_sample", stage="transform")
def cache_rows_by_prefix_and_suffix(rng, base):
    affix_length = draw_threshold(rng, 4, 200)

    class Faulty(base):
        def compute_row(self, text):
            row_cache = vars(self).setdefault("row_cache", {})
            key = (len(text), text[:affix_length], text[-affix_length:])
            if key not in row_cache:
                row_cache[key] = super().compute_row(text)
            return row_cache[key]

        def fit(self, documents, y=None):
            self.row_cache = {}
            return super().fit(documents)

    return Faulty


@register_family("first_row_of_a_chunk_is_stale", stage="transform")
def repeat_row_at_chunk_boundary(rng, base, threshold_range=(8, 60_000)):
    chunk_size = draw_threshold(rng, *threshold_range)

    class Faulty(base):
        def build_matrix(self, rows):
            rows = list(rows)
            for index in range(chunk_size, len(rows), chunk_size):
                rows[index] = rows[index - 1]
            return super().build_matrix(rows)

    return Faulty


def select_family_names(seed, fault_count):
    """Return the names of `fault_count` families, all of different stages.

    For a single fault, consecutive seeds cycle through the families.
    """
    if fault_count == 1:
        return [list(FAMILIES)[seed % len(FAMILIES)]]
    rng = Random(f"families {seed}")
    all_stages = sorted({family.stage for family in FAMILIES.values()})
    return [
        rng.choice([name for name, family in FAMILIES.items() if family.stage == stage])
        for stage in rng.sample(all_stages, fault_count)
    ]


def build_faulty_class(seed, family_names):
    """Return a subclass of Port with one fault from each of `family_names`.

    Each fault depends only on `seed` and its own family.
    """
    faulty_class = Port
    for name in family_names:
        faulty_class = FAMILIES[name].inject_fault(Random(f"{name} {seed}"), faulty_class)
    return faulty_class


def __getattr__(name):
    """Return the class for a `name` of the form Drawn_SEED_FAULTCOUNT."""
    if not name.startswith("Drawn_"):
        raise AttributeError(name)
    seed, fault_count = map(int, name.split("_")[1:])
    return build_faulty_class(seed, select_family_names(seed, fault_count))
