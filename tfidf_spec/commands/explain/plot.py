"""Plot the weight matrix as a heat map."""

import warnings
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from tfidf_spec.commands.explain.blocks import format_term
from tfidf_spec.commands.explain.calculation import Explanation, WeightCalculation
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_atomically
from tfidf_spec.reference.norms import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DOCUMENTS = 15
MAX_TERMS = 20
MAX_CELL_LABEL_WIDTH = 6
DARK_CELL_THRESHOLD = 0.6  # above this proportion of the largest weight, a cell's label is white


def save_heat_map(calculation: WeightCalculation, explanation: Explanation, path: str) -> None:
    """Write a heat map of up to MAX_DOCUMENTS documents and MAX_TERMS terms to `path`.

    The suffix of `path` selects the image format. Raise SpecError if matplotlib is not installed
    or does not support that format.
    """
    explained_index = explanation["document"]["number"] if "document" in explanation else None
    indices = _select_documents(explanation, explained_index, len(calculation.documents))
    rows = {index: calculation.compute_row(index) for index in indices}
    terms = _select_terms(rows, explained_index) or calculation.model.terms[:1]
    title = (
        f"TF-IDF, {explanation['choice']}:"
        f" {len(rows)} of {len(calculation.documents):,} documents,"
        f" {len(terms)} of {explanation['vocabulary_size']:,} terms"
    )
    figure = _draw_heat_map(rows, terms, title)
    buffer = BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):  # matplotlib warns of each missing glyph
            figure.savefig(buffer, dpi=150, format=Path(path).suffix[1:] or "(none)")
    except ValueError as error:
        raise SpecError(f"cannot write {path}: {error}") from None
    write_atomically(Path(path), buffer.getvalue())


def _select_documents(
    explanation: Explanation, explained_index: int | None, document_count: int
) -> list[int]:
    """Return the sorted indices of up to MAX_DOCUMENTS documents to plot.

    These are `explained_index` and the query's best matches, or else the first documents.
    """
    ranked_indices = [hit["document"] for hit in explanation.get("ranking", [])]
    candidates = list((ranked_indices or range(document_count))[:MAX_DOCUMENTS])
    if explained_index is not None and explained_index not in candidates:
        candidates.insert(0, explained_index)
    return sorted(candidates[:MAX_DOCUMENTS])


def _select_terms(rows: dict[int, Row], explained_index: int | None) -> list[str]:
    """Return up to MAX_TERMS terms with the largest sum of absolute weights, sorted by term.

    The row at `explained_index` counts MAX_DOCUMENTS times, so that its terms take priority.
    """
    weight_sums: Counter[str] = Counter()
    for index, row in rows.items():
        factor = MAX_DOCUMENTS if index == explained_index else 1
        weight_sums.update({term: factor * abs(weight) for term, weight in row.items()})
    return sorted(term for term, _ in weight_sums.most_common(MAX_TERMS))


def _draw_heat_map(rows: dict[int, Row], terms: Sequence[str], title: str) -> "Figure":
    """Return a heat map with a column for each of `terms` and a row for each of `rows`.

    `rows` maps a document index to its weights. Each non-zero cell is labelled with its weight.
    Raise SpecError if matplotlib is not installed.
    """
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise SpecError(
            "--plot needs matplotlib; install tfidf-spec with its [plot] extra"
        ) from None

    matrix = [[row.get(term, 0) for term in terms] for row in rows.values()]
    all_weights = [weight for weights in matrix for weight in weights]
    max_magnitude = max(map(abs, all_weights)) or 1
    has_negative_weight = min(all_weights) < 0

    width_inches = max(6, 2.5 + 0.55 * len(terms))
    height_inches = 2 + 0.45 * len(rows)
    figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        matrix,
        cmap="RdBu" if has_negative_weight else "Blues",
        vmin=-max_magnitude if has_negative_weight else 0,
        vmax=max_magnitude,
        aspect="auto",
    )
    term_labels = [format_term(term) for term in terms]
    axes.set_xticks(range(len(terms)), term_labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(rows)), [str(index) for index in rows])
    axes.set_ylabel("document")
    axes.set_title(title, fontsize=10)
    for y, weights in enumerate(matrix):
        for x, weight in enumerate(weights):
            label = f"{weight:.3f}"[:MAX_CELL_LABEL_WIDTH] if weight else ""
            color = "white" if abs(weight) > DARK_CELL_THRESHOLD * max_magnitude else "black"
            axes.text(x, y, label, ha="center", va="center", color=color, size=8)
    figure.colorbar(image, label="weight")
    return figure
