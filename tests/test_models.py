"""Comparison of an artefact's features with a fitted model, and diagnosis of the mismatches."""

import json
import pickle
import re
from copy import deepcopy

import numpy as np
import pytest
from port import Port
from prerequisites import ROOT, require_program
from scipy import sparse
from shipping import MODEL_FLAG, export_onnx, save_inputs
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from small import OnlyTransform

from tfidf_spec import Declaration, Reply, assert_matches
from tfidf_spec.cases.catalogue import CASE_GROUPS
from tfidf_spec.cases.generators.volume import generate_zipf_corpus
from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.commands.cli import main
from tfidf_spec.commands.compare import compare
from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import Config
from tfidf_spec.pytest_plugin.sms_data import require_sms_data, sms

slow = pytest.mark.slow
TEXTS = [text or "zq" for text in generate_zipf_corpus("models", 200, 30)]
OPTIONS = {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True, "stop_words": "english"}


@pytest.fixture(scope="module")
def model():
    return TfidfVectorizer(**OPTIONS).fit(TEXTS)


def collect_findings(artefact, model, documents=TEXTS):
    """Return the findings of `compare` for `artefact`, with `model` as the baseline."""
    return compare(artefact, documents, Config(), model).findings


def create_artefact_with_idf(model, idf):
    """Return an artefact that transforms as `model` does, but with the values `idf`."""
    modified_model = deepcopy(model)
    modified_model.idf_ = idf
    return OnlyTransform(modified_model.transform)


def create_preprocessing_artefact(model, preprocess):
    """Return an artefact that applies `preprocess` to each document before `model.transform`."""
    return OnlyTransform(lambda documents: model.transform(list(map(preprocess, documents))))


def create_port_artefact(model, **methods):
    """Return a Port with the vocabulary and idf of `model`, and with `methods` overridden."""
    port_class = type("ModifiedPort", (Port,), methods)
    port = port_class(**{name: getattr(model, name) for name in OPTIONS})
    port.terms = list(model.vocabulary_)
    port.vocabulary_ = model.vocabulary_
    port.idf_by_column = model.idf_
    return OnlyTransform(port.transform)


def find_bigram(model):
    """Return a term of `model` that consists of two different words."""
    return next(term for term in model.vocabulary_ if len(set(term.split())) == 2)


def test_fitted_model_is_not_modified(model):
    state_before = pickle.dumps((model.vocabulary_, model.idf_))
    for target in (model, lambda: model):
        assert_matches(target, ["other words", *TEXTS[:9]])
    assert_matches(OnlyTransform(model.transform), TEXTS, model=model)
    assert pickle.dumps((model.vocabulary_, model.idf_)) == state_before


@pytest.mark.parametrize("has_legacy_idf_matrix", [True, False])
def test_model_without_idf_values_has_an_idf_finding(model, has_legacy_idf_matrix):
    legacy_model = deepcopy(model)
    if has_legacy_idf_matrix:
        legacy_model._tfidf._idf_diag = sparse.diags(legacy_model.idf_)
    del legacy_model._tfidf.idf_
    for target, baseline in [
        (legacy_model, None),
        (OnlyTransform(legacy_model.transform), legacy_model),
    ]:
        with pytest.raises(AssertionError, match=r"idf\.product"):
            assert_matches(target, TEXTS, model=baseline)


def test_second_cause_at_the_end_of_a_large_corpus_is_diagnosed():
    model = TfidfVectorizer(sublinear_tf=True).fit(["oak elm", "oak caf", "fir"])
    faulty_model = deepcopy(model).set_params(token_pattern=r"(?a)\w\w+")
    faulty_model._tfidf.sublinear_tf = False
    documents = ["oak oak elm"] * 10_000 + ["café"]
    with pytest.raises(AssertionError, match=r"(?s)10,000  tf.sublinear.* 1  tokenize.unicode"):
        assert_matches(OnlyTransform(faulty_model.transform), documents, model=model)


@slow
@pytest.mark.parametrize("classes", [(False, True), (0.0, 1.0), ("ham", "spam")])
def test_flips_are_counted_and_the_largest_margins_are_reported(classes):
    targets = [classes[len(text) % 2] for text in TEXTS]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=1 / 100))
    pipeline.fit(TEXTS, targets)
    documents = [f"{first} {second}" for first in TEXTS[:25] for second in TEXTS]  # several batches

    def drop_prefixes(texts):
        return [text[5:] for text in texts]

    class PrefixDroppingAdapter:
        """Returns boolean and float classes as integers, which the report must map back."""

        declaration = Declaration(built_in=True)

        def run(self, request):
            rows = pipeline[0].transform(drop_prefixes(request.transform))
            labels = pipeline[1].predict(rows).tolist()
            labels = [label if isinstance(label, str) else int(label) for label in labels]
            return Reply(rows=rows, labels=labels)

    report = compare(PrefixDroppingAdapter(), documents, Config(), pipeline).to_json()
    is_flipped = pipeline.predict(documents) != pipeline.predict(drop_prefixes(documents))
    margins = abs(np.diff(pipeline.predict_proba(documents))).ravel()[is_flipped]
    assert report["flips"] == is_flipped.sum() > 5
    assert {direction["to"] for direction in report["flip_directions"]} == set(map(str, classes))
    reported_margins = [example["margin"] for example in report["flip_examples"]]
    assert reported_margins == pytest.approx(sorted(margins, reverse=True)[:5])


@pytest.mark.parametrize("norm", ["l2", "l1", None])
def test_wrong_idf_is_reported_with_its_term_and_value(norm):
    model = TfidfVectorizer(**OPTIONS, norm=norm).fit(TEXTS)
    column = model.idf_.argmin()
    term = model.get_feature_names_out()[column]
    idf = model.idf_.copy()
    idf[column] = 2.5
    artefact = create_artefact_with_idf(model, idf)
    [finding] = collect_findings(artefact, model)
    assert f'for 1 of {len(idf)} terms: "{term}" has 2.5, not' in finding.hint
    row_errors = abs(model.transform(TEXTS) - artefact.transform(TEXTS)).sum(axis=1)
    assert finding.failure_count == (row_errors > 1e-9).sum()


def test_base_10_idf_is_diagnosed(model):
    artefact = create_artefact_with_idf(model, (model.idf_ - 1) / np.log(10) + 1)
    [finding] = collect_findings(artefact, model)
    assert "base 10" in finding.hint


@pytest.mark.parametrize(
    "get_threshold", [lambda row: 0.2, lambda row: np.sort(row)[-10]], ids=["absolute", "top-10"]
)
def test_pruned_weights_are_not_attributed_to_text_analysis(model, get_threshold):
    def transform(documents):
        rows = model.transform(documents).toarray()
        return [np.where(row < get_threshold(row), 0, row) for row in rows]

    findings = collect_findings(OnlyTransform(transform), model)
    assert [finding.rule for finding in findings] == ["norm.large"]


def test_stale_idf_and_tf_fault_are_one_finding_each(model):
    faulty_model = deepcopy(model)
    faulty_model.idf_ = model.idf_**1.1
    faulty_model._tfidf.sublinear_tf = False
    findings = collect_findings(OnlyTransform(faulty_model.transform), model)
    assert sorted(finding.rule for finding in findings) == ["idf.product", "tf.sublinear"]


def test_rare_unknown_cause_is_separated_from_a_frequent_one():
    model = TfidfVectorizer().fit(["oak elm", "oak ελιά", "fir"])

    def transform(documents):
        return model.transform([text.replace("ελιά", "") for text in documents]).power(1.1)

    documents = [f"oak elm {number}" for number in range(5000)]
    findings = collect_findings(OnlyTransform(transform), model, [*documents, "ελιά"])
    assert {finding.failure_count for finding in findings} == {1, 5000}


@pytest.mark.parametrize(
    ("preprocess", "expected_hint"),
    [
        (lambda text: text[:77], "a document is cut after 77 characters"),
        (lambda text: text.encode()[:90].decode(errors="ignore"), "cut after 90 bytes of UTF-8"),
        (lambda text: " ".join(text.split()[:13]), "a document is cut after 13 words"),
        (lambda text: " ".join(re.findall(r"\w\w+", text)[:12]), "cut after 12 tokens"),
        (lambda text: text.encode().decode("latin-1"), "UTF-8 is read as Latin-1"),
    ],
)
def test_extra_preprocessing_is_one_finding_with_a_hint(model, preprocess, expected_hint):
    [finding] = collect_findings(create_preprocessing_artefact(model, preprocess), model)
    assert expected_hint in finding.hint


@pytest.mark.parametrize(
    ("pattern", "replacement", "group_id"),
    [
        (r"[?!] (?=[A-Z])", " zq ", "every-gap-between-words"),  # no n-gram spans two sentences
        (r"(?<=[a-z])-\n(?=[a-z])", "", "every-gap-between-words"),
        (r"(?<=[a-z])(?=[A-Z][a-z])", " ", "every-run-of-kinds"),
        (r"\b([a-z])\.([a-z])\b", r"{word}", "every-run-of-kinds"),
        (r"(\w{255})", r"\1 ", "every-distance"),
        (r"( \w\b){5}", " zq", "every-distance"),
        (r"(?s)^((?:[^\n]*\n){1000}).*", r"\1", "every-distance"),
        (r"(?s)^.*[а-я]{50}.*", "", "every-distance"),
        (r"(?<=[a-z])0(?=[a-z])", "o", "misspellings"),
        (r"\d{12,}", "{word}", "long-numbers"),
        (r"^(NA|N/A)$", "{word}", "documents-like-values"),
        (r"<style>.*</style>", "", "in-more-markup"),
    ],
)
def test_case_group_detects_a_context_dependent_fault(model, pattern, replacement, group_id):
    replacement = replacement.format(word=min(model.vocabulary_))
    for preprocess, is_faulty in [
        (lambda text: re.sub(pattern, replacement, text), True),
        (lambda text: text, False),
    ]:
        with Session(create_preprocessing_artefact(model, preprocess), Config(), model) as session:
            run = session.get_run()
            [case] = run.get_cases(CASE_GROUPS[group_id])
            assert bool(run.compare_case(case, run.results)) == is_faulty


def test_wrong_ngram_count_is_not_attributed_to_the_idf(model):
    def count_terms(self, text):
        counts = Port.count_terms(self, text)
        return {term: 1 if " " in term else count for term, count in counts.items()}

    bigram = find_bigram(model)
    artefact = create_port_artefact(model, count_terms=count_terms)
    findings = collect_findings(artefact, model, [f"{bigram} {bigram}"])
    assert [finding.stage for finding in findings] == ["tf"]


def test_replaced_character_is_not_attributed_to_the_idf():
    model = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 2)).fit(["it's 'a' b", "a b"])
    artefact = create_preprocessing_artefact(model, lambda text: text.replace("’", "'"))
    findings = collect_findings(artefact, model, ["’ ' a"])
    assert [finding.stage for finding in findings] == ["ngrams"]


def test_skipped_short_document_is_not_attributed_to_the_vocabulary():
    model = TfidfVectorizer().fit(["ok no oak", "hi elm"])
    artefact = create_preprocessing_artefact(model, lambda text: text if len(text) > 3 else "")
    findings = collect_findings(artefact, model, ["ok", "oak", "hi elm"])
    assert [finding.stage for finding in findings] == ["tokenize"]


def test_fault_on_ascii_text_is_not_attributed_to_accents():
    model = TfidfVectorizer(strip_accents="unicode").fit(["oak elm"])
    artefact = create_preprocessing_artefact(
        model, lambda text: re.sub("(?<=[a-z])(?=[A-Z])", " ", text)
    )
    findings = collect_findings(artefact, model, ["oakElm"])
    assert [finding.rule for finding in findings] == ["preprocess.lowercase"]


def test_rows_shared_within_a_batch_are_attributed_to_the_transform_stage(model):
    def transform(texts):
        """Replace each text by the first one in the batch that has the same set of words."""
        text_by_words = {}
        return model.transform(
            [text_by_words.setdefault(frozenset(text.split()), text) for text in texts]
        )

    first_word, second_word = find_bigram(model).split()
    documents = [f"{first_word} {second_word} zq", f"{second_word} {first_word} zq", *TEXTS]
    findings = collect_findings(OnlyTransform(transform), model, documents)
    assert [finding.stage for finding in findings] == ["transform"]


def test_document_counts_once_in_a_finding_with_several_examples():
    model = TfidfVectorizer().fit(["oak elm fir"])
    artefact = create_preprocessing_artefact(
        model, lambda text: text.replace("!", "_").replace("#", " fir ")
    )
    [finding] = collect_findings(artefact, model, ["oak! elm #"])
    assert (len(finding.grouped_findings), finding.failure_count) == (1, 1)


def test_examples_of_one_rule_are_grouped_into_one_finding(model):
    word = min(model.vocabulary_)
    documents = [f"{word}{separator}{word}" for separator in "!#%+/;"]
    artefact = create_preprocessing_artefact(model, lambda text: re.sub("[!#%+/;]", "_", text))
    [finding] = collect_findings(artefact, model, documents)
    assert (finding.rule, finding.failure_count) == ("tokenize.separators", 6)
    assert '"!", "#", "%", "+", "/", ";"' in finding.note


@pytest.mark.parametrize("stage", ["vocabulary", "tokenize"])
def test_missing_term_is_distinguished_from_an_extra_stop_word(model, stage):
    faulty_model = deepcopy(model)
    word = model.get_feature_names_out()[model.idf_.argmin()]
    if stage == "tokenize":
        faulty_model.stop_words = [*model.get_stop_words(), word]
    else:
        faulty_model.vocabulary_["?"] = faulty_model.vocabulary_.pop(word)
    findings = collect_findings(OnlyTransform(faulty_model.transform), model)
    assert [finding.stage for finding in findings] == [stage]


@pytest.mark.parametrize(
    ("stage", "overrides"),
    [
        ("preprocess", {"lowercase": False}),
        ("tokenize", {"tokenizer": str.split}),
        ("ngrams", {"ngram_range": (1, 1)}),
        ("tf", {"sublinear_tf": True}),
        ("idf", {"use_idf": False}),
        ("norm", {"norm": "l1"}),
    ],
)
def test_stage_is_diagnosed_for_a_model_with_a_custom_tokenizer(stage, overrides):
    tokenizer = re.compile(r"\w+").findall
    options = {"tokenizer": tokenizer, "token_pattern": None, "ngram_range": (1, 2)}
    model = TfidfVectorizer(**options).fit(TEXTS)
    faulty_model = TfidfVectorizer(**options | overrides, vocabulary=model.vocabulary_).fit(TEXTS)
    if faulty_model.use_idf:
        faulty_model.idf_ = model.idf_
    report = compare(OnlyTransform(faulty_model.transform), TEXTS, Config(), model).to_json()
    assert {finding["stage"] for finding in report["findings"]} == {stage}


@slow
@pytest.mark.parametrize(
    "expression",
    [
        "html.unescape(text)",
        r"re.sub(r'(?<!\S)@\w+', ' ', text)",
        r"re.sub(r'www\.\S+', ' ', text)",
        r"re.sub(r'\[\w+\]', ' ', text)",
    ],
)
def test_check_detects_a_service_that_removes_markup(cli, tmp_path, model, expression):
    save_inputs(tmp_path, TEXTS, model=model)
    (tmp_path / "service.py").write_text(
        "import html, joblib, re, small\n"
        "model = joblib.load('model.joblib')\n"
        "def transform(texts):\n"
        f"    return model.transform([{expression} for text in texts])\n"
        "artefact = small.OnlyTransform(transform)"
    )
    assert cli("check", "service:artefact", MODEL_FLAG, "--", "-kin-markup").exit_code == 1


def test_count_vectorizer_conforms_with_and_without_a_transformer():
    pipeline = make_pipeline(CountVectorizer(binary=True), TfidfTransformer(norm="l1")).fit(TEXTS)
    assert_matches(pipeline, TEXTS)
    assert_matches(CountVectorizer().fit(TEXTS), TEXTS)


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: TfidfVectorizer(tokenizer=str.split, token_pattern=None),
        lambda: make_pipeline(FunctionTransformer(np.char.upper), TfidfVectorizer()),
        lambda: HashingVectorizer(n_features=64),
    ],
    ids=["custom-tokenizer", "custom-step", "hashing"],
)
def test_model_outside_the_reference_is_a_valid_baseline(create_model):
    model = create_model().fit(TEXTS)
    assert_matches(OnlyTransform(model.transform), TEXTS, model=model)
    artefact = create_preprocessing_artefact(model, lambda text: text[1:])
    with pytest.raises(AssertionError, match="against the own output of"):
        assert_matches(artefact, TEXTS, model=model)


def test_wrong_column_count_is_a_finding(model):
    artefact = OnlyTransform(lambda documents: model.transform(documents)[:, 1:])
    with pytest.raises(AssertionError, match=r"vocabulary\.columns"):
        assert_matches(artefact, TEXTS, model=model)


def test_invalid_arguments_of_assert_matches_are_errors(model):
    with pytest.raises(ValueError, match="no document holds a known term"):
        assert_matches(model, ["unknown words"])
    with pytest.raises(ValueError, match="it is not fitted"):
        assert_matches(model, TEXTS, model=TfidfVectorizer())
    with pytest.raises(ValueError, match="fits a model of its own"):
        assert_matches(TfidfVectorizer, TEXTS, model=model)
    with pytest.raises(ValueError, match="which the settings contradict"):
        assert_matches(model, TEXTS, ngram_range=(1, 1))


@pytest.mark.parametrize("file_name", ["c.txt", "a.joblib", "a.json", "a.onnx"])
def test_invalid_model_file_is_a_one_line_error(cli, tmp_path, file_name):
    (tmp_path / file_name).write_text("{}")
    result = cli("check", "small:Right", "--model", file_name)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)


@slow
def test_check_a_model_and_adapters_that_receive_it(cli, tmp_path):
    save_inputs(tmp_path, TEXTS, model=TfidfVectorizer(sublinear_tf=True).fit(TEXTS))
    assert cli("check", "model.joblib").report["verdict"] == "conforms"
    assert cli("check", "small:Right", MODEL_FLAG).report["verdict"] == "conforms"
    assert cli("check", "small:Log1p", MODEL_FLAG, "--", "-x").rules == ["tf.sublinear"]


@slow
@pytest.mark.parametrize("stage", ["idf", "vocabulary"])
def test_check_detects_one_wrong_idf_or_swapped_pair_in_100_000_terms(cli, tmp_path, stage):
    terms = generate_words(100_000)
    model = TfidfVectorizer().fit([" ".join(terms), " ".join(terms[::3])])
    faulty_model = deepcopy(model)
    if stage == "idf":
        idf = model.idf_.copy()
        idf[77_777] *= 1 + 1e-4
        faulty_model.idf_ = idf
    else:
        first_term, second_term = terms[50_001], terms[50_004]
        faulty_model.vocabulary_[first_term] = model.vocabulary_[second_term]
        faulty_model.vocabulary_[second_term] = model.vocabulary_[first_term]
    save_inputs(tmp_path, TEXTS, model=model, artefact=OnlyTransform(faulty_model.transform))
    result = cli("check", "artefact.joblib", MODEL_FLAG, "--", "-x")
    assert [finding["stage"] for finding in result.report["findings"]] == [stage]


@slow
def test_javascript_example_serves_a_model_snapshot(cli, tmp_path, model):
    require_program("node")
    save_inputs(tmp_path, TEXTS, model=model)
    assert cli("vectors", "out", MODEL_FLAG).exit_code == 0
    command = f"node {ROOT}/examples/javascript/adapter.mjs out/model.json"
    assert cli("check", "--cmd", command, MODEL_FLAG).exit_code == 0
    assert cli("compare", "model.joblib", "c.txt", "--model=out/model.json").exit_code == 0

    snapshot_path = tmp_path / "out/model.json"
    snapshot = json.loads(snapshot_path.read_text("utf-8"))
    snapshot["terms"][:2] = reversed(snapshot["terms"][:2])
    snapshot_path.write_text(json.dumps(snapshot))
    assert cli("compare", "--cmd", command, "c.txt", MODEL_FLAG).rules == ["vocabulary.columns"]


@slow
def test_sms_flips_and_score_error_match_a_direct_onnxruntime_call(cli, tmp_path):
    require_sms_data()
    messages = sms.load_messages()
    texts = [message.text for message in messages]
    labels = ["spam" if message.is_spam else "ham" for message in messages]
    pipeline = make_pipeline(TfidfVectorizer(**OPTIONS), LogisticRegression()).fit(texts, labels)
    save_inputs(tmp_path, TEXTS, model=pipeline)
    export_onnx(pipeline, tmp_path / "model.onnx", tokenexp=None)
    (tmp_path / "sms.jsonl").write_text("\n".join(map(json.dumps, texts)))
    result = cli("compare", "model.onnx", "sms.jsonl", MODEL_FLAG)

    from onnxruntime import InferenceSession

    graph_inputs = {"text": np.array(texts, dtype=object).reshape(-1, 1)}
    graph_labels, graph_scores = InferenceSession(tmp_path / "model.onnx").run(None, graph_inputs)
    graph_probabilities = [[row["ham"], row["spam"]] for row in graph_scores]
    errors = abs(pipeline.predict_proba(texts) - graph_probabilities)
    assert result.report["largest_score_error"] == pytest.approx(errors.max())
    assert result.report["flips"] == (graph_labels != pipeline.predict(texts)).sum() > 0
    findings = result.report["findings"]
    [tf_finding] = [finding for finding in findings if finding["rule"] == "tf.sublinear"]
    assert "".join(tf_finding["transform"]).isascii()
    assert 0 not in (tf_finding["expected"], tf_finding["actual"])
    assert set(result.rules) == {
        "tf.sublinear",
        "ngrams.bridge",
        "ngrams.stop-words",
        "tokenize.unicode",
    }


@slow
def test_correct_vectorizer_export_conforms(cli, tmp_path):
    vectorizer = TfidfVectorizer(lowercase=False).fit(TEXTS)
    save_inputs(tmp_path, TEXTS, model=vectorizer)
    export_onnx(vectorizer, tmp_path / "model.onnx")
    assert cli("compare", "model.onnx", "c.txt", MODEL_FLAG).exit_code == 0


def test_unsupported_model_suffix_error_lists_the_supported_ones(capsys):
    assert main(["explain", "--model", "notes.txt", "--text", "oak"]) == 2
    assert "(.joblib, .pkl, .pickle, .sav, .json) or module:name" in capsys.readouterr().err


def test_explain_reports_the_weights_of_a_model(tmp_path, model, capsys):
    save_inputs(tmp_path, TEXTS, model=model)
    flags = ["--model", f"{tmp_path}/model.joblib", "--text", TEXTS[3], "--format=json"]
    assert main(["explain", *flags]) == 0
    weights = [term["weight"] for term in json.loads(capsys.readouterr().out)["document"]["terms"]]
    assert sorted(weights) == pytest.approx(sorted(model.transform([TEXTS[3]]).data))


def test_pickle_from_another_sklearn_version_gets_a_note(cli, tmp_path, model, monkeypatch):
    save_inputs(tmp_path, TEXTS, model=model)
    monkeypatch.setattr("sklearn.base.__version__", "1.5.0")
    save_inputs(tmp_path, TEXTS, old=model)
    for target, baseline in [("old", "model"), ("model", "old")]:
        result = cli("compare", f"{target}.joblib", "c.txt", f"--model={baseline}.joblib")
        assert result.report["notes"][0].startswith("old.joblib was pickled by scikit-learn 1.5.0")
