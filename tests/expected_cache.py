"""A disk cache of the reference's results, shared by the commands of one test session.

Every full check computes the same large expected matrices, which takes a third of its time.
"""

import dataclasses
import io
import os
import pickle
import time
from hashlib import sha256
from pathlib import Path

from tfidf_spec.comparison.oracle import Oracle
from tfidf_spec.core.case import Case
from tfidf_spec.reference import Tfidf

MIN_CACHED_SECONDS = 0.005  # a result that is quicker to compute is not stored


def compute_cache_key(oracle: Oracle, case: Case) -> str | None:
    """Return a digest of all attributes of `oracle` and all fields of `case`.

    Return None if they cannot be pickled, as with a formula given by an expression.
    """
    field_values = [getattr(case, field.name) for field in dataclasses.fields(case)]
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.fast = True  # no memo, so the bytes do not depend on object identity
    try:
        pickler.dump((vars(oracle), field_values))
    except (pickle.PicklingError, TypeError):
        return None
    return sha256(buffer.getbuffer()).hexdigest()


def install_expected_cache(directory: Path) -> None:
    """Patch this process to store expected results in `directory`, and to load them from it.

    Results of a fitted model or of a mutated reference are always computed.
    """
    compute_uncached = Oracle.compute_expected

    def compute_cached(oracle: Oracle, case: Case, *args, **kwargs):
        is_cacheable = oracle.fitted_model is None and args in [(), (Tfidf,)] and not kwargs
        key = compute_cache_key(oracle, case) if is_cacheable else None
        if key is None:
            return compute_uncached(oracle, case, *args, **kwargs)

        path = directory / key
        if path.exists():
            return pickle.loads(path.read_bytes())
        start_time = time.thread_time()
        expected = compute_uncached(oracle, case, *args)
        if time.thread_time() - start_time >= MIN_CACHED_SECONDS:
            temporary_path = path.with_suffix(f".{os.getpid()}")
            temporary_path.write_bytes(pickle.dumps(expected))
            temporary_path.replace(path)
        return expected

    Oracle.compute_expected = compute_cached
