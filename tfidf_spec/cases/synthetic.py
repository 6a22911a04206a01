"""Synthetic words and numbers that are identical in every run and on every machine."""

from functools import cache
from hashlib import shake_128
from itertools import islice, product
from string import ascii_lowercase

import numpy as np

from tfidf_spec.core.result import FloatArray


@cache
def generate_words(count: int) -> list[str]:
    """Return `count` (at most 26^4) distinct four-letter words: "aaaa", "baaa", "caaa" and so on.

    The list is cached, so the caller must not modify it.
    """
    letter_tuples = product(ascii_lowercase, repeat=4)
    return [a + b + c + d for d, c, b, a in islice(letter_tuples, count)]


def generate_uniform_numbers(seed: str, count: int) -> FloatArray:
    """Return `count` pseudorandom numbers, uniform in [0, 1) and determined by `seed`.

    They come from a hash, because random number generators change between library releases.
    """
    integers = np.frombuffer(shake_128(seed.encode()).digest(4 * count), "<u4")
    return integers.astype(np.float64) / 2**32


def generate_random_words(seed: str, count: int) -> list[str]:
    """Return `count` pseudorandom words of 5 to 9 lowercase letters. Duplicates are possible."""
    lengths_with_space = (6 + 5 * generate_uniform_numbers(f"{seed} lengths", count)).astype(int)
    ascii_codes = (
        ord("a") + 26 * generate_uniform_numbers(seed, int(lengths_with_space.sum()))
    ).astype(np.uint8)
    ascii_codes[lengths_with_space.cumsum() - 1] = ord(" ")
    return ascii_codes.tobytes().decode().split()


def list_power_of_two_boundaries(min_exponent: int, max_exponent: int) -> list[int]:
    """Return 2^k - 1, 2^k and 2^k + 1 for k from `min_exponent` to `max_exponent` inclusive."""
    exponents = range(min_exponent, max_exponent + 1)
    return [2**exponent + offset for exponent in exponents for offset in (-1, 0, 1)]
