"""The adapter for a class that takes a count matrix, as scikit-learn's TfidfTransformer does."""

from contextlib import suppress
from typing import Any

import numpy as np

from tfidf_spec.core.count_document import COUNTING_OPTIONS, MATRIX_FORMAT_CALLS
from tfidf_spec.core.errors import MalformedResult, Unsupported
from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.core.result import SparseRows, index_terms
from tfidf_spec.targets.estimator import ClassAdapter, get_dtype_name

STALE_IDF_CALL = (
    "set_params(use_idf=False) after a fit, where scikit-learn's own transformer keeps its idf_"
)
PROBE_TERMS = ["aa", "bb", "cc"]
PROBE_ROWS = [{"aa": 1, "bb": 2}, {"aa": 1, "cc": 1}, {"bb": 3}, {"cc": 2}, {"aa": 4}]


class TransformerAdapter(ClassAdapter):
    """Passes each request's rows as a sparse int64 matrix, unless its call names another format.

    A class that raises on only one of a sparse and a dense matrix gets only the other.
    """

    def _probe_instance(self, instance: Any) -> Declaration:
        """Probe `instance` with a sparse matrix, and a new one with a dense; return a declaration.

        Exceptions from fitting and transforming are suppressed; `passes_probe` is whether either
        layout works. The first that works becomes the default format. Add the supported formats and
        "reconfigure", if supported, to `extra_calls`, and add a note if only one layout works.
        """
        layouts: list[str] = []
        has_idf, is_float32 = True, False
        for layout, estimator in (("sparse", instance), ("dense", self._create_estimator())):
            with suppress(Exception, SystemExit):  # if both raise, the first case will report it
                estimator.fit(_build_matrix(PROBE_ROWS, PROBE_TERMS, layout))
                rows = estimator.transform(_build_matrix(PROBE_ROWS, PROBE_TERMS, layout))
                if not layouts:
                    has_idf = hasattr(estimator, "idf_")
                    is_float32 = get_dtype_name(rows) == "float32"
                    self._detect_reconfiguration(estimator)
                layouts.append(layout)
        self.passes_probe = bool(layouts)
        self._default_format = layouts[0] if layouts else "sparse"
        self.extra_calls += [
            call for call in MATRIX_FORMAT_CALLS if call.startswith(tuple(layouts))
        ]
        if len(layouts) == 1:
            self.notes.append(
                f"It raises an error on a {'dense' if layouts == ['sparse'] else 'sparse'} matrix,"
                f" so only {layouts[0]} input was checked."
            )
        return Declaration(
            input="counts",
            idf=has_idf,
            precision="float32" if is_float32 else "float64",
            options={name: "any" for name in self._options if name not in COUNTING_OPTIONS},
            calls=self._list_calls(instance),
        )

    def run(self, request: Request) -> Reply:
        """Execute `request`, whose documents are {term: count} mappings, on a new transformer.

        Return its rows and `idf_` (or None). Raise MalformedResult if it modifies the fit or the
        transform matrix, and Unsupported for the call "reconfigure" with use_idf=False. The
        transformer's own exceptions propagate.
        """
        if request.call == "reconfigure" and not request.options.get("use_idf", True):
            raise Unsupported(STALE_IDF_CALL)
        is_format_call = request.call in MATRIX_FORMAT_CALLS
        matrix_format = request.call if is_format_call else self._default_format
        fit, transform, prior_rows = (
            _build_matrix(rows or [], request.vocabulary or [], matrix_format)
            for rows in (request.fit, request.transform, request.other)
        )
        originals = fit.copy(), transform.copy()
        transformer, rows = self._run_call_sequence(
            request.call, fit, transform, prior_rows, request.options
        )
        if not all(map(_are_equal, (fit, transform), originals)):
            raise MalformedResult("transform.inputs", "an answer that modified its input")
        return Reply(rows=rows, idf=getattr(transformer, "idf_", None))


def _build_matrix(rows: Any, terms: list[str], matrix_format: str) -> Any:
    """Return the {term: count} `rows` as a CSR matrix or an array, with the columns `terms`.

    `matrix_format` is "sparse" or "dense" for int64 values, with the suffix "_float" for float64.
    """
    from scipy.sparse import csr_matrix

    starts, columns, counts = SparseRows.from_mappings(rows, index_terms(terms))
    dtype = np.float64 if matrix_format.endswith("_float") else np.int64
    matrix = csr_matrix((counts.astype(dtype), columns, starts), (len(rows), len(terms)))
    matrix.sort_indices()
    return matrix.toarray() if matrix_format.startswith("dense") else matrix


def _are_equal(matrix: Any, original: Any) -> bool:
    """Return whether two arrays or two sparse matrices have the same dtype, shape and values."""
    if (matrix.dtype, matrix.shape) != (original.dtype, original.shape):
        return False
    return not (matrix != original).sum()
