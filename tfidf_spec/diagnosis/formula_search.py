"""Search the known tf, idf and norm variants for formulas that give a target's weights."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from tfidf_spec.core.expression import parse_expression
from tfidf_spec.core.result import FloatArray, IntArray
from tfidf_spec.diagnosis.mutations import formulas
from tfidf_spec.diagnosis.mutations.formulas import PROVIDED_IDF, Bm25Parameters, FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.verification import Hypothesis, verify_hypothesis
from tfidf_spec.reference import Tfidf

MAX_CELLS = 300  # no further row is sampled once there are more
MAX_CELLS_PER_ROW = 50
RELATIVE_TOLERANCE = 1e-5
BM25_NORMS = ("none", "l2", "l1")
BM25_DECIMALS = (1, 2, 4)  # to which estimates of k1 and b are rounded
MAX_K1 = 1000  # exclusive
TERM_QUANTITIES = ("c", "df", "idf")

# The values of one cell by name: TERM_QUANTITIES, its document's, and its row index as "row".
type Quantities = dict[str, float]


def count_fitted_parameters(observation: Observation, variant: FormulaVariant) -> int:
    """Return how many of the k1 and b of `variant` have neither the default nor the set value."""
    known_options = (Tfidf().options, observation.build_reference().options)
    return sum(
        all(value != getattr(options, name) for options in known_options)
        for name, value in variant.parameters
    )


def create_formula_hypothesis(observation: Observation, variant: FormulaVariant) -> Hypothesis:
    """Return the hypothesis that the target of `observation` computes the formula `variant`."""
    mutations = variant.build_mutations(observation.build_reference(), observation.options)
    return Hypothesis(mutations, count_fitted_parameters(observation, variant))


def reproduces_result(observation: Observation, variant: FormulaVariant) -> bool:
    """Return whether `variant`, whose parameters were fitted elsewhere, gives the whole result."""
    mutations = create_formula_hypothesis(observation, variant).mutations
    return verify_hypothesis(observation, Hypothesis(mutations))


class WeightSample:
    """Observed weights from the first non-empty rows, with the quantities that a formula may use.

    A norm depends on every term of a row, sampled or not. `all_cells` therefore holds the
    `observed_cells`, followed by one cell for each distinct (c, df, idf) in their rows.
    `multiplicities` gives the number of terms that each adds to the norm: 0 for an observed cell.
    """

    def __init__(self, observation: Observation) -> None:
        """Sample up to MAX_CELLS_PER_ROW weights per non-empty row, until MAX_CELLS is exceeded."""
        model = observation.build_model()
        counts_by_document = observation.count_terms()
        df = model.df or Counter()
        self.observed_cells: list[Quantities] = []
        weights: list[float] = []
        norm_cells: list[Quantities] = []
        multiplicities: list[int] = []
        for row_index in np.flatnonzero(np.diff(observation.result.matrix.starts)).tolist():
            if len(weights) > MAX_CELLS or row_index >= len(observation.case.transform):
                break
            counts = counts_by_document[observation.case.transform[row_index]]
            row = observation.result.select_rows([row_index]).rows[0]
            document = model.steps.build_document(model, counts)
            row_quantities: Quantities = {
                "L": document.L,
                "unique_L": document.unique_L,
                "max_c": document.max_c,
                "avg_unique_L": document.avg_unique_L,
                "avg_L": document.avg_L,
                "n": document.n,
                "row": row_index,
            }
            values_by_term = {
                term: (c, df[term], model.idf[term])
                for term, c in counts.items()
                if term in model.idf
            }
            for term in sorted(row.keys() & values_by_term.keys())[:MAX_CELLS_PER_ROW]:
                term_quantities = dict(zip(TERM_QUANTITIES, values_by_term[term], strict=True))
                self.observed_cells.append(row_quantities | term_quantities)
                weights.append(row[term])
            for values, term_count in Counter(values_by_term.values()).items():
                norm_cells.append(row_quantities | dict(zip(TERM_QUANTITIES, values, strict=True)))
                multiplicities.append(term_count)
        self.weights = np.array(weights)
        self.tolerances = RELATIVE_TOLERANCE * abs(self.weights)
        self.tolerances += observation.precision.get_printing_tolerance(self.weights)
        self.all_cells = self.observed_cells + norm_cells
        self.multiplicities = np.array([0] * len(weights) + multiplicities)
        self.all_row_indices = np.array([cell["row"] for cell in self.all_cells], int)
        self.observed_row_indices = self.all_row_indices[: len(weights)]
        # Cells with the same row and count have the same tf under any formula.
        group_keys = self.observed_row_indices * 2.0**32 + self.get_quantity("c")
        self.equal_tf_groups = np.unique(group_keys, return_inverse=True)[1]

    def get_quantity(self, name: str) -> FloatArray:
        """Return the value of the quantity `name` for each observed cell."""
        return np.array([cell[name] for cell in self.observed_cells], np.float64)

    def evaluate_expression(self, stage: str, expression: str, **parameters: float) -> FloatArray:
        """Evaluate a "tf" or "idf" `expression` for `all_cells`. `parameters` are k1 and b.

        Return all NaN if it is undefined for any cell. PROVIDED_IDF gives the model's own idf.
        """
        if expression == PROVIDED_IDF:
            return np.array([cell["idf"] for cell in self.all_cells])
        function = parse_expression(stage, expression)
        cells = (cell | parameters for cell in self.all_cells)
        try:
            return np.array(
                [
                    function.compute_value(*map(cell.__getitem__, function.variables))
                    for cell in cells
                ]
            )
        except (ArithmeticError, ValueError):
            return np.full(len(self.all_cells), np.nan)

    @np.errstate(all="ignore")
    def is_proportional_to(self, values: FloatArray, groups: IntArray) -> bool:
        """Return whether the observed weights are `values` times one positive factor per group.

        `values` has an entry for each of `all_cells`, and `groups` an index for each observed cell.
        """
        values = values[: len(self.weights)]
        scales = np.bincount(groups, abs(self.weights)) / np.bincount(groups, abs(values))
        tolerances = self.tolerances + np.bincount(groups, self.tolerances)[groups]
        return bool((abs(values * scales[groups] - self.weights) <= tolerances).all())

    @np.errstate(all="ignore")
    def find_matching_norms(self, tf: FloatArray, idf: FloatArray) -> Iterator[str]:
        """Yield each norm under which `tf` and `idf`, per cell, give the observed weights."""
        products = tf * idf
        if not self.is_proportional_to(products, self.observed_row_indices):
            return
        for norm in formulas.NORMS:
            magnitudes = abs(tf if norm.endswith("-before-idf") else products)
            row_norms = self._compute_row_norms(norm, magnitudes)
            weights = products / np.where(row_norms, row_norms, 1)[self.all_row_indices]
            if (abs(weights[: len(self.weights)] - self.weights) <= 2 * self.tolerances).all():
                yield norm

    def _compute_row_norms(self, norm: str, magnitudes: FloatArray) -> FloatArray:
        """Return the `norm` of the `magnitudes` of `all_cells` by row index; zeros for "none"."""
        row_norms = np.zeros(self.all_row_indices[-1] + 1)
        if norm == "max":
            np.maximum.at(row_norms, self.all_row_indices, magnitudes)
        elif norm != "none":
            power = 2 if norm.startswith("l2") else 1
            sums = np.bincount(self.all_row_indices, self.multiplicities * magnitudes**power)
            row_norms = sums ** (1 / power)
        return row_norms

    @np.errstate(all="ignore")
    def estimate_bm25_parameters(self, idf: FloatArray) -> list[Bm25Parameters]:
        """Return distinct candidates (("k1", k1), ("b", b)), given the `idf` of `all_cells`.

        Under BM25, c / tf is linear in c, 1 and L / avg_L, and the three coefficients determine
        k1 and b. They are fitted by least squares, with and without a scale for each row, and
        rounded to 1, 2 and 4 decimals. Only 0 < k1 < MAX_K1 and 0 <= b <= 1 are kept.
        """
        c = self.get_quantity("c")
        relative_lengths = self.get_quantity("L") / self.get_quantity("avg_L")
        regressors = np.stack([c, np.ones_like(c), relative_lengths], 1)
        c_over_tf = c * idf[: len(c)] / self.weights
        estimates = []
        for responses in (c_over_tf, self._divide_by_row_slopes(c, c_over_tf)):
            is_finite = np.isfinite(responses)
            if not (is_finite.any() and np.isfinite(regressors).all()):
                continue
            fit = np.linalg.lstsq(regressors[is_finite], responses[is_finite], rcond=None)
            count_slope, intercept, length_slope = fit[0]
            exact_k1 = float((intercept + length_slope) / count_slope)
            exact_b = float(length_slope / (intercept + length_slope))
            for decimals in BM25_DECIMALS:
                k1, b = round(exact_k1, decimals), round(exact_b, decimals)
                if 0 < k1 < MAX_K1 and 0 <= b <= 1:
                    estimates.append((k1, abs(b)))  # abs turns -0.0 into 0.0
        return [(("k1", k1), ("b", b)) for k1, b in dict.fromkeys(estimates)]

    def _divide_by_row_slopes(self, c: FloatArray, c_over_tf: FloatArray) -> FloatArray:
        """Undo the norm: divide `c_over_tf` by its slope over `c` within each row.

        The result is NaN in a row with fewer than two distinct counts.
        """
        slopes = np.full(len(c), np.nan)
        for row_index in np.unique(self.observed_row_indices):
            in_row = (self.observed_row_indices == row_index) & np.isfinite(c_over_tf)
            if len(np.unique(c[in_row])) > 1:
                slopes[in_row] = np.polyfit(c[in_row], c_over_tf[in_row], 1)[0]
        return np.asarray(c_over_tf / slopes)


def generate_candidate_formulas(observation: Observation) -> Iterator[FormulaVariant]:
    """Yield the known formulas that give a sample of the observed weights; none if it is empty.

    BM25's k1 and b are estimated from the sample. The formulas are not verified against the whole
    result; `reproduces_result` does that.
    """
    computes_idf = observation.oracle.target_fits and not observation.oracle.fitted_model
    idf_expressions = formulas.IDF_EXPRESSIONS if computes_idf else [PROVIDED_IDF]
    for skips_empty in (False, True):
        mutation = formulas.create_empty_documents_mutation(skips_empty)
        sample = WeightSample(observation.with_mutations(mutation))
        if not sample.observed_cells:
            continue
        # Only BM25 implementations are known to skip empty documents.
        tf_expressions = [] if skips_empty else formulas.TF_EXPRESSIONS
        values_by_tf = {tf: sample.evaluate_expression("tf", tf) for tf in tf_expressions}
        for idf in idf_expressions:
            idf_values = sample.evaluate_expression("idf", idf)
            if not sample.is_proportional_to(idf_values, sample.equal_tf_groups):
                continue
            for tf, tf_values in values_by_tf.items():
                for norm in sample.find_matching_norms(tf_values, idf_values):
                    # With a constant idf, a norm before it duplicates the same norm after it.
                    if not (idf == "1" and norm.endswith("-before-idf")):
                        yield FormulaVariant(tf, idf, norm)
            estimates = sample.estimate_bm25_parameters(idf_values)
            for tf, parameters in product(formulas.BM25_TF_EXPRESSIONS, estimates):
                tf_values = sample.evaluate_expression("tf", tf, **dict(parameters))
                for norm in sample.find_matching_norms(tf_values, idf_values):
                    if norm in BM25_NORMS:
                        yield FormulaVariant(tf, idf, norm, parameters, skips_empty)


def find_matching_idfs(observation: Observation) -> list[str]:
    """Return the idf expressions that fit a sample of the weights whatever the tf and norm are.

    Only terms with equal counts in one row are compared. If the target reports idf values and
    some of the expressions give them, return only those. Return [] if the sample is empty, or if
    no idf is reported, all sampled terms have one df, and a constant idf fits.
    """
    sample = WeightSample(observation)
    if not sample.observed_cells:
        return []
    expressions = [
        idf
        for idf in formulas.IDF_EXPRESSIONS
        if sample.is_proportional_to(sample.evaluate_expression("idf", idf), sample.equal_tf_groups)
    ]
    if observation.result.idf is None:
        is_undetermined = "1" in expressions and len(set(sample.get_quantity("df"))) < 2
        return [] if is_undetermined else expressions
    without_rows = observation.select_rows([])
    matching_reported_idf = [
        idf
        for idf in expressions
        if not without_rows.find_mismatch(
            formulas.create_idf_mutation(idf, observation.build_reference(), {})
        )
    ]
    return matching_reported_idf or expressions
