"""ReferenceVectorizer as a scikit-learn estimator, and its pickles."""

import io
import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from prerequisites import ROOT
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tfidf_spec import ReferenceVectorizer
from tfidf_spec.core.options import OPTIONS
from tfidf_spec.core.protocol import WireOptions
from tfidf_spec.reference import Options

TEXTS = ["win a free prize", "see you at lunch", "free prize now", "lunch at noon then"] * 2
LABELS = [1, 0, 1, 0] * 2
# Each pickle is a dict of the same fitted vectorizers, and must never be written again.
# expected.json has the weights that release 0.4.1 computed with them.
PICKLE_DIRECTORY = ROOT / "tests/stored/pickles"


def test_matrix_matches_sklearn_for_iterator_input():
    vectorizer = ReferenceVectorizer(stop_words="english")
    sklearn_vectorizer = TfidfVectorizer(stop_words="english")
    matrix = vectorizer.fit_transform(iter(TEXTS))
    assert matrix.format == "csr"
    np.testing.assert_allclose(
        matrix.toarray(), sklearn_vectorizer.fit_transform(TEXTS).toarray(), 1e-14
    )
    assert vectorizer.vocabulary_ == sklearn_vectorizer.vocabulary_


def test_matrix_converts_to_pandas():
    vectorizer = ReferenceVectorizer(norm=None, use_idf=False)
    matrix = vectorizer.fit_transform(pd.Series(TEXTS))
    frame = pd.DataFrame.sparse.from_spmatrix(matrix, columns=vectorizer.get_feature_names_out())
    assert frame.loc[0, "prize"] == 1


def test_grid_search_accepts_numpy_values():
    pipeline = make_pipeline(ReferenceVectorizer(), LogisticRegression())
    grid = {"profile": ["sklearn", "slp"], "min_df": np.arange(1, 2), "ngram_range": [(1, 2)]}
    grid = {f"referencevectorizer__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert list(search.predict(["free prize", "at lunch"])) == [1, 0]


def test_clone_and_pickle():
    fitted = ReferenceVectorizer("textbook", log_base=2).fit(TEXTS)
    for copy in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(TEXTS)):
        assert (copy.transform(TEXTS) != fitted.transform(TEXTS)).nnz == 0


def test_auto_defaults_follow_set_params():
    vectorizer = ReferenceVectorizer().set_params(profile="textbook")
    assert vectorizer.fit_transform(["aa bb", "bb"])[0, 0] == pytest.approx(np.log(2) / 2)


def test_invalid_use_raises():
    with pytest.raises(ValueError, match="unknown option 'smoothing'"):
        ReferenceVectorizer(smoothing=True)
    with pytest.raises(ValueError, match="smooth_idf has no meaning"):
        ReferenceVectorizer("slp", smooth_idf=True).fit(TEXTS)
    with pytest.raises(ValueError, match="dtype must be"):
        ReferenceVectorizer(dtype=np.int8).fit(TEXTS)
    with pytest.raises(NotFittedError):
        ReferenceVectorizer().transform(TEXTS)
    assert not hasattr(ReferenceVectorizer(use_idf=False).fit(TEXTS), "idf_")


def test_subclass_with_custom_init_and_numpy_ngram_range():
    class Bigrams(ReferenceVectorizer):
        def __init__(self, max_n=2):
            self.max_n = max_n
            super().__init__(ngram_range=(np.int64(2), np.int64(max_n)))

    assert list(Bigrams().fit(["aa bb"]).get_feature_names_out()) == ["aa bb"]


def test_custom_formula_survives_pickling():
    fitted = ReferenceVectorizer(tf="sqrt(c)", idf="n / df", norm=None).fit(["aa aa aa aa", "bb"])
    assert pickle.loads(pickle.dumps(fitted)).transform(["aa aa aa aa"])[0, 0] == 4


def test_option_lists_match_options_table():
    assert set(ReferenceVectorizer().get_params()) == {"profile", "tf", "idf", *OPTIONS}
    assert set(WireOptions.__annotations__) == {"dtype", *Options._fields} == set(OPTIONS)


def load_pickle(path):
    return pickle.loads(path.read_bytes())


def load_and_pickle_again(path):
    return pickle.loads(pickle.dumps(load_pickle(path)))


@pytest.mark.parametrize(
    ("file_name", "load"),
    [
        ("0.4.1.pickle", load_pickle),
        ("0.4.1.pickle", load_and_pickle_again),
        ("0.4.1.joblib", joblib.load),
        ("plain-state.pickle", load_pickle),
    ],
)
def test_stored_pickle_gives_stored_weights(file_name, load):
    expected = json.loads((PICKLE_DIRECTORY / "expected.json").read_bytes())
    vectorizers = load(PICKLE_DIRECTORY / file_name)
    assert vectorizers.keys() == expected["rows"].keys()
    for name, vectorizer in vectorizers.items():
        matrix = vectorizer.transform(expected["documents"])
        assert matrix.dtype == (np.float32 if name == "float32" else np.float64)
        terms = vectorizer.get_feature_names_out()
        for row, expected_row in zip(matrix, expected["rows"][name], strict=True):
            actual_row = dict(zip(terms[row.indices], row.data.tolist(), strict=True))
            assert actual_row == pytest.approx(expected_row, rel=1e-12), name


def test_legacy_pickle_loads_without_prior_import():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)['bm25'].model_.avg_L)"
    content = (PICKLE_DIRECTORY / "0.4.1.pickle").read_bytes()
    assert float(subprocess.check_output([sys.executable, "-c", script], input=content)) == 3.75


def test_pickle_names_no_internal_class_or_function():
    loaded_names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            loaded_names.add(f"{module}.{name}")
            return super().find_class(module, name)

    content = pickle.dumps(load_pickle(PICKLE_DIRECTORY / "0.4.1.pickle"))
    RecordingUnpickler(io.BytesIO(content)).load()
    assert loaded_names == {
        "tfidf_spec.vectorizer.ReferenceVectorizer",
        "numpy.float32",
        "numpy.float64",
    }


def test_pickle_keeps_fitted_options_after_set_params_and_failed_fit():
    vectorizer = ReferenceVectorizer("bm25-lucene", k1=2.0).fit(TEXTS)
    expected = vectorizer.transform(TEXTS)
    vectorizer.set_params(profile="bm25-atire", k1=0.5)
    with pytest.raises(ValueError, match="no documents"):
        vectorizer.fit([])
    restored = pickle.loads(pickle.dumps(vectorizer))
    assert restored.get_params() == vectorizer.get_params()
    assert (restored.transform(TEXTS) != expected).nnz == 0


def test_lucene_pickle_without_discount_overlaps_keeps_its_weights():
    vectorizer = ReferenceVectorizer("lucene", ngram_range=(1, 2), discount_overlaps=False)
    state = vectorizer.fit(TEXTS).__getstate__()
    fitted_state = state["fitted_state"]
    del state["discount_overlaps"], fitted_state["avg_unique_L"]
    del fitted_state["options"]["discount_overlaps"]
    restored = ReferenceVectorizer.__new__(ReferenceVectorizer)
    restored.__setstate__(state)
    assert restored.get_params()["discount_overlaps"] == "auto"
    assert (restored.transform(TEXTS) != vectorizer.transform(TEXTS)).nnz == 0
    assert (restored.fit_transform(TEXTS) != vectorizer.transform(TEXTS)).nnz > 0


@pytest.mark.parametrize("arguments", [{"ngram_range": (1, 2)}, {"tf": "c / avg_unique_L"}])
def test_pickle_keeps_the_length_settings(arguments):
    vectorizer = ReferenceVectorizer("lucene", **arguments).fit(TEXTS)
    restored = pickle.loads(pickle.dumps(vectorizer))
    assert (restored.transform(TEXTS) != vectorizer.transform(TEXTS)).nnz == 0


def test_unfitted_vectorizer_stays_unfitted_after_pickling():
    restored = pickle.loads(pickle.dumps(ReferenceVectorizer("slp")))
    assert restored.profile == "slp"
    with pytest.raises(NotFittedError):
        restored.transform(TEXTS)
