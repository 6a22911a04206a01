"""Families of faults that a default check does not reach, for measuring `--thorough`.

The target `rare:Drawn_17` has one fault, generated from seed 17. Each family is a function that
takes a random generator and returns a faulty class.
"""

from random import Random
from zlib import crc32

import tuned
from tuned import Port, draw_threshold

TRIGGER_OPTIONS = ["binary", "lowercase", "ngram_range", "stop_words", "strip_accents", "use_idf"]


def repeat_row_after_huge_chunk(rng):
    return tuned.repeat_row_at_chunk_boundary(rng, Port, threshold_range=(70_000, 2**20))


def saturate_huge_counts(rng):
    return tuned.saturate_counts(rng, Port, threshold_range=(140_000, 2**20))


def compute_df_from_first_documents(rng):
    max_documents = draw_threshold(rng, 70_000, 2**20)

    class Faulty(Port):
        def compute_df(self, corpus_counts):
            return tuned.compute_partial_df(super().compute_df, corpus_counts, max_documents)

    return Faulty


def corrupt_idf_at_one_n(rng):
    affected_n = rng.randrange(131, 2100)

    class Faulty(Port):
        def compute_idf(self, n, df):
            return super().compute_idf(n + 1 if n == affected_n else n, df)

    return Faulty


def corrupt_tf_at_one_count(rng):
    return tuned.decrement_sublinear_count(Port, rng.randrange(2101, 4200))


def corrupt_idf_at_one_df(rng):
    return tuned.decrement_df(Port, rng.randrange(2101, 4200))


def ignore_df_bound_with_three_options(rng):
    return tuned.ignore_df_bound_with_options(rng, Port, TRIGGER_OPTIONS, option_count=3)


def ignore_max_features_in_fit_transform(rng):
    trigger_options = rng.sample(TRIGGER_OPTIONS, 2)

    class Faulty(Port):
        def fit_transform(self, documents, y=None):
            if tuned.has_non_default_options(self, trigger_options):
                self.max_features = None
            return super().fit_transform(documents)

    return Faulty


def cap_large_max_features(rng):
    max_terms = draw_threshold(rng, 1024, 65_000)

    class Faulty(Port):
        def select_top_terms(self, terms, corpus_counts):
            if not self.max_features:
                return terms
            return super().select_top_terms(terms, corpus_counts)[:max_terms]

    return Faulty


def key_terms_by_36_bit_hash(rng):
    seed = rng.getrandbits(32)

    def compute_hash(term):
        encoded = term.encode(errors="ignore")
        return crc32(encoded, seed), sum(encoded) % 16

    class Faulty(Port):
        def count_terms(self, text):
            first_term_by_hash = vars(self).setdefault("first_term_by_hash", {})
            counts = super().count_terms(text)
            return tuned.merge_colliding_terms(counts, compute_hash, first_term_by_hash)

    return Faulty


# The order determines each seed's family.
FAMILIES = [
    repeat_row_after_huge_chunk,
    saturate_huge_counts,
    compute_df_from_first_documents,
    corrupt_idf_at_one_n,
    corrupt_tf_at_one_count,
    corrupt_idf_at_one_df,
    ignore_df_bound_with_three_options,
    ignore_max_features_in_fit_transform,
    cap_large_max_features,
    key_terms_by_36_bit_hash,
]


def get_family_for_seed(seed):
    return FAMILIES[seed % len(FAMILIES)]


def __getattr__(name):
    """Return the class for a `name` of the form Drawn_SEED."""
    if not name.startswith("Drawn_"):
        raise AttributeError(name)
    seed = int(name.removeprefix("Drawn_"))
    return get_family_for_seed(seed)(Random(seed))
