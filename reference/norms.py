"""The norms of a row of weights, and the cosine similarity of two rows."""

from collections.abc import Iterable
from math import fsum, sqrt

Row = dict[str, float]


def compute_l1_norm(weights: Iterable[float]) -> float:
    """Return the sum of the absolute values."""
    return fsum(map(abs, weights))


def compute_sum_of_squares(weights: Iterable[float]) -> float:
    """Return the sum of the squared `weights`."""
    return fsum([w * w for w in weights])


def compute_l2_norm(weights: Iterable[float]) -> float:
    """Return the square root of the sum of the squares."""
    return sqrt(compute_sum_of_squares(weights))


def divide_row(row: Row, norm: float) -> Row:
    """Return a new row with each weight divided by `norm`, or `row` itself if `norm` is 0."""
    return {term: w / norm for term, w in row.items()} if norm else row


def compute_cosine_contributions(a: Row, b: Row) -> Row:
    """Return what each term that is in both rows contributes to their cosine similarity."""
    a = divide_row(a, compute_l2_norm(a.values()))
    b = divide_row(b, compute_l2_norm(b.values()))
    return {term: a[term] * b[term] for term in a if term in b}


def cosine(a: Row, b: Row) -> float:
    """Return a · b / (|a| |b|), or 0 if either row is zero."""
    return fsum(compute_cosine_contributions(a, b).values())


def rank_rows(query: Row, rows: Iterable[Row]) -> list[tuple[int, float]]:
    """Return (row index, cosine with `query`) pairs, highest first. Ties keep their order."""
    return sorted(enumerate(cosine(query, row) for row in rows), key=lambda pair: -pair[1])
