"""An exported {"vocabulary": ..., "idf": [...]} as the model, and a stored model.json."""

import json
import re

import msgspec
import pytest
from scipy.sparse import save_npz
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from tfidf_spec import assert_matches
from tfidf_spec.commands.cli import main
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import load_config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.models.loading import load_model
from tfidf_spec.models.model_file import to_model_file
from tfidf_spec.vectorizer import ReferenceVectorizer

TEXTS = ["Call now, call for a free prize", "free tea at the café", "call me now", "İ see you"]
OPTIONS = {"ngram_range": (1, 2), "sublinear_tf": True}
FLAGS = ["--set=ngram_range=1,2", "--set=sublinear_tf=true"]


def export_vocabulary(vectorizer):
    """Return the JSON content of a fitted `vectorizer`, whose terms are not in column order."""
    vocabulary = {term: int(column) for term, column in vectorizer.vocabulary_.items()}
    return {"vocabulary": vocabulary, "idf": vectorizer.idf_.tolist()}


@pytest.fixture(scope="module")
def vectorizer():
    return TfidfVectorizer(**OPTIONS).fit(TEXTS)


@pytest.fixture
def model_path(tmp_path, vectorizer):
    path = tmp_path / "vocabulary.json"
    path.write_text(json.dumps(export_vocabulary(vectorizer)))
    return path


def test_path_mapping_and_term_list_are_models(vectorizer, model_path):
    arrays = {"vocabulary": vectorizer.get_feature_names_out(), "idf": vectorizer.idf_}
    for model in (model_path, str(model_path), export_vocabulary(vectorizer), arrays):
        assert_matches(vectorizer, TEXTS, model=model, **OPTIONS)


def test_assumed_option_that_is_wrong_fails_and_is_printed(vectorizer, model_path):
    with pytest.raises(AssertionError, match=r"(?s)Assumed: .*sublinear_tf=False") as failure:
        assert_matches(vectorizer, TEXTS, model=model_path, ngram_range=(1, 2))
    assert "tf." in str(failure.value)


def test_vocabulary_without_idf_needs_use_idf_false():
    counter = CountVectorizer().fit(TEXTS)
    model = {"vocabulary": counter.vocabulary_}
    assert_matches(counter, TEXTS, model=model, use_idf=False, norm=None)
    with pytest.raises(SpecError, match='it has no "idf"'):
        load_model(model)


@pytest.mark.parametrize(
    "content",
    [
        '{"vocabulary": {"bb": 1, "aa": 0}, "idf": [2, 1.5]}'.encode("utf-8-sig"),
        '{"vocabulary": {"bb": 1, "aa": 0}, "idf": [2, 1.5]}'.encode("utf-16"),
        b'{"vocabulary": {"bb": "1", "aa": "0"}, "idf": ["2", "1.5"]}',
        b'{"idf": [2, 1.5], "vocabulary": {"bb": 1.0, "aa": 0.0}, "coef": [[0, NaN]]}',
    ],
)
def test_other_encodings_and_number_types_give_the_same_model(tmp_path, content):
    (tmp_path / "m.JSON").write_bytes(content)
    [spec] = load_model(tmp_path / "m.JSON").vectorizers
    assert (spec.terms, spec.reference_model.idf) == (["aa", "bb"], {"aa": 2, "bb": 1.5})


@pytest.mark.parametrize(
    ("vocabulary", "idf", "message"),
    [
        ('["aa", "bb"]', "[1]", "it has 1 idf values for 2 terms"),
        (
            '{"aa": 0, "bb": 2}',
            "[1, 1]",
            "no term has column 1; 2 terms must have the columns 0 to",
        ),
        ('{"aa": 1, "bb": 2}', "[1, 1]", "no term has column 0"),
        ('{"aa": 0, "bb": 0}', "[1, 1]", 'the terms "aa" and "bb" both have column 0'),
        ('{"aa": 0, "bb": 1.5}', "[1, 1]", "Expected `int`"),
        ('["aa", "aa"]', "[1, 1]", 'repeats the term "aa"'),
        ("[]", "[]", "its vocabulary is empty"),
        ('["aa", "bb"]', "[1, NaN]", 'the idf of "bb" is nan'),
        ('["aa", "bb"]', "[1e999, 1]", 'the idf of "aa" is inf'),
        ('["aa", "bb"]', "[1, null]", "$.idf[1]"),
        ('["aa", "bb"]', "[1, 1,]", "it is not valid JSON: Illegal trailing comma"),
        ('["aa", "aa bb"]', "[1, 1]", "under the default ngram_range=(1, 1)"),
        ('["aa", "Bb"]', "[1, 1]", "under the default lowercase=True"),
        ('["aa", "b"]', "[1, 1]", "--set token_pattern="),
        ('[" a", "aa"]', "[1, 1]", "--set analyzer="),
    ],
)
def test_invalid_file_is_a_one_line_error(tmp_path, vocabulary, idf, message):
    (tmp_path / "m.json").write_text(f'{{"vocabulary": {vocabulary}, "idf": {idf}}}')
    with pytest.raises(SpecError, match=re.escape(message)) as error:
        load_model(tmp_path / "m.json")
    assert "\n" not in str(error.value)


def test_configured_option_may_exclude_a_term():
    model = {"vocabulary": ["aa", "aa bb"], "idf": [1, 1]}
    assert (
        load_model(model, load_config("", ["ngram_range=1,1"])).vectorizers[0].terms[1] == "aa bb"
    )


def test_tf_with_a_corpus_statistic_is_an_error():
    with pytest.raises(SpecError, match="the tf uses avg_L"):
        load_model({"vocabulary": ["aa"], "idf": [1]}, load_config("", profile="lucene"))


def test_notes_list_only_assumed_options_and_unread_keys():
    model = {"vocabulary": ["a"], "idf": [1], "norm": "l1"}
    assumed, unread = load_model(model, load_config("", ["analyzer=char", "binary=true"])).notes
    assert "norm='l2'" in assumed.replace('"', "'")
    assert not re.search("analyzer|binary|token_pattern", assumed)
    assert unread.endswith("were not read: norm.")


def test_explain_uses_the_file_and_the_settings(vectorizer, model_path, capsys):
    arguments = ["explain", f"--model={model_path}", f"--text={TEXTS[0]}", *FLAGS]
    assert main([*arguments, "--format=json"]) == 0
    entries = json.loads(capsys.readouterr().out)["document"]["terms"]
    weights = [entry["weight"] for entry in entries]
    assert weights == pytest.approx(vectorizer.transform(TEXTS[:1]).sorted_indices().data.tolist())
    assert main(arguments) == 0
    assert "Assumed:" in capsys.readouterr().out


def test_table_and_vectors_use_the_settings(cli, tmp_path, vectorizer, model_path):
    (tmp_path / "c.txt").write_text("\n".join(TEXTS), "utf-8")
    save_npz(tmp_path / "weights.npz", vectorizer.transform(TEXTS))
    assert cli("compare", "weights.npz", "c.txt", "--model", model_path, *FLAGS).exit_code == 0
    assert "Assumed:" in cli("vectors", "out", "--model", model_path, *FLAGS).stdout
    assert_matches(vectorizer, TEXTS, model=tmp_path / "out/model.json")


def test_replay_of_a_finding_uses_the_settings(vectorizer, model_path):
    faulty = TfidfVectorizer(ngram_range=(1, 2)).fit(TEXTS)
    config = load_config("", ["ngram_range=1,2", "sublinear_tf=true"])
    [finding] = compare(faulty, TEXTS, config, str(model_path)).findings
    exec(finding.replay, {"implementation": vectorizer})
    with pytest.raises(AssertionError, match="expected"):
        exec(finding.replay, {"implementation": faulty})


@pytest.mark.parametrize("arguments", [{"ngram_range": (1, 2)}, {"tf": "c / avg_unique_L"}])
def test_model_file_keeps_the_length_settings(arguments):
    vectorizer = ReferenceVectorizer("lucene", **arguments).fit(TEXTS)
    content = msgspec.to_builtins(to_model_file(load_model(vectorizer).vectorizers[0]))
    assert_matches(vectorizer, TEXTS, model=content)


def test_model_file_without_discount_overlaps_keeps_its_weights():
    vectorizer = ReferenceVectorizer("lucene", ngram_range=(1, 2), discount_overlaps=False)
    [spec] = load_model(vectorizer.fit(TEXTS)).vectorizers
    content = msgspec.to_builtins(to_model_file(spec))
    del content["options"]["discount_overlaps"]
    assert_matches(vectorizer, TEXTS, model=content)
