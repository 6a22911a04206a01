"""`tfidf-spec explain`: its numbers, output formats and input sources."""

import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from prerequisites import require_module
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.commands.cli import main
from tfidf_spec.reference import PROFILES

MARKUP_TEXT = "[bold]aa[/bold] | <b>bb</b> `cc` *dd* \x1b[31m :smile: $x_$ \u202e www.ee.org"
TERMINAL_WIDTH = 80


@pytest.fixture
def run_explain(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(TERMINAL_WIDTH))

    def run_command(*arguments, corpus=None, expected_exit_code=0):
        """Run `explain`, with `corpus` in corpus.txt. Return parsed JSON, or stdout + stderr."""
        if corpus:
            corpus_path = tmp_path / "corpus.txt"
            corpus_path.write_text("\n".join(corpus), "utf-8")
            arguments = (corpus_path, *arguments)
        assert main(["explain", *map(str, arguments)]) == expected_exit_code
        stdout, stderr = capsys.readouterr()
        return json.loads(stdout) if "--format=json" in arguments else stdout + stderr

    return run_command


def test_weights_match_scikit_learn(run_explain):
    corpus = ["aa bb bb cc", "aa dd", "bb ee aa"]
    arguments = ["--set=ngram_range=1,2", "--set=sublinear_tf=true", "--set=norm=l1"]
    entries = run_explain(*arguments, "--format=json", corpus=corpus)["document"]["terms"]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, norm="l1")
    row = vectorizer.fit_transform(corpus).toarray()[0]
    expected = {term: row[column] for term, column in vectorizer.vocabulary_.items() if row[column]}
    assert {entry["term"]: entry["weight"] for entry in entries} == pytest.approx(expected)


def test_dropped_words_have_reasons(run_explain):
    corpus = ["a the all rare mid top top", "all mid top", "all x"]
    options = ["--set=stop_words=the", "--set=min_df=2", "--set=max_df=2", "--set=max_features=1"]
    explanation = run_explain(*options, "--doc=0", "--query=new", "--format=json", corpus=corpus)
    dropped = explanation["document"]["dropped"] + explanation["query"]["dropped"]
    assert {entry["text"]: entry["why"] for entry in dropped} == {
        "a": "one character is too short",
        "the": "a stop word",
        "all": "df 3 is above max_df=2",
        "rare": "df 1 is below min_df=2",
        "mid": "not among the 1 most frequent (max_features)",
        "new": "in no document of the corpus",
    }


@pytest.mark.parametrize("profile", PROFILES)
def test_ranking_is_sorted_and_contributions_sum_to_score(run_explain, profile):
    explanation = run_explain("--query=win me a prize", f"--profile={profile}", "--format=json")
    ranking = explanation["ranking"]
    assert ranking
    metric = "score" if "score" in ranking[0] else "cosine"
    scores = [hit[metric] for hit in ranking]
    assert scores == sorted(scores, reverse=True)
    assert [sum(hit["shares"].values()) for hit in ranking] == pytest.approx(scores)


def test_large_document_output_is_truncated(run_explain):
    document = " ".join(f"word{index}" for index in range(5000)) + " " + "z" * 500
    output = run_explain(corpus=[document, "word1"])
    assert "the 15 largest weights of 5,001 terms" in output
    assert len(output.splitlines()) < 120
    assert max(map(len, output.splitlines())) <= TERMINAL_WIDTH


def test_markup_in_documents_is_escaped(run_explain):
    arguments = ["--set=token_pattern=[^ ]+", "--doc=0", "--query", MARKUP_TEXT]
    output = run_explain(*arguments, corpus=[MARKUP_TEXT, "aa"])
    assert "[bold]aa[/bold] | <b>bb</b> `cc` *dd* \\x1b[31m :smile: $x_$ \\u202e" in output
    assert "\x1b" not in output

    markdown = run_explain(*arguments, "--format=markdown", corpus=[MARKUP_TEXT, "aa"])
    blocks = MarkdownIt().enable("table").parse(markdown)
    inline_tokens = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline_tokens} == {"text"}
    assert {"|", "<b>bb</b>", "*dd*"} <= {token.content for token in inline_tokens}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--doc=3"], "--doc must be from 0 to 2"),
        (["--set=norm"], "OPTION=VALUE"),
        (["--set=nrom=l1"], "unknown option 'nrom'"),
        (["--set=min_df=9"], "fewer than min_df needs"),
        (["--profile=slp", "--set=smooth_idf=false"], "no meaning under the profile"),
        (["absent.txt"], "cannot read absent.txt"),
    ],
)
def test_usage_error_is_one_line(run_explain, arguments, expected_message):
    [line] = run_explain(*arguments, expected_exit_code=2).splitlines()
    assert expected_message in line


@pytest.mark.slow
def test_plot_writes_png_and_refuses_to_overwrite_corpus(run_explain, tmp_path):
    require_module("matplotlib")
    plot_path = tmp_path / "matrix.png"
    run_explain("--plot", plot_path, "--set=token_pattern=[^ ]+", corpus=[MARKUP_TEXT, "東京"])
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    output = run_explain("--plot", tmp_path / "corpus.txt", corpus=["aa"], expected_exit_code=2)
    assert "is an input" in output


def test_table_of_text_arguments_matches_scikit_learn(run_explain):
    arguments = ["--text=a cat sat", "--text=the cat ran", "--doc=all"]
    assert "--set 'token_pattern=\\w+'" in run_explain(*arguments)
    entries = run_explain(*arguments, "--format=json")["table"]["terms"]
    matrix = TfidfVectorizer().fit_transform(["a cat sat", "the cat ran"]).toarray()
    assert [entry["weights"] for entry in entries] == [pytest.approx(column) for column in matrix.T]


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_documents_are_read_from_stdin(arguments):
    command = [sys.executable, "-m", "tfidf_spec", "explain", "--format=json", *arguments]
    result = subprocess.run(command, input=b"aa bb\ncc\n", capture_output=True, check=True)
    assert json.loads(result.stdout)["document"]["text"] == "aa bb"


def test_bm25_expression_is_evaluated(run_explain):
    output = " ".join(run_explain("--profile=bm25-lucene", "--doc=2").split())
    assert "2 / (2 + 1.2 * (1 - 0.75 + 0.75 * 6 / 6)) = 0.6250" in output
    assert "0.293752" in output


def test_discounted_length_is_explained(run_explain):
    flags = ["--profile=lucene", "--set=ngram_range=1,2", "--text=aa bb cc", "--text=dd"]
    output = " ".join(run_explain(*flags).split())
    assert "L = 3: the count of the positions at which its terms start" in output
    assert "avg_L = 3: the mean count of all terms" in output
    output = " ".join(run_explain(*flags, "--set=discount_overlaps=false").split())
    assert "L = 5: the count of all the document's terms" in output


def test_unique_lengths_are_explained(run_explain):
    flags = ["--tf=c * avg_unique_L / unique_L / L", "--text=aa aa bb", "--text=cc"]
    output = " ".join(run_explain(*flags).split())
    assert "unique_L = 2: the number of its distinct terms" in output
    assert "2 * 1.5 / 2 / 3 = 0.5000" in output


def test_custom_expressions_are_evaluated(run_explain):
    assert "0.826" in run_explain("--tf=1 + log2(c)", "--idf=log2((n + 1) / df)", "--doc=2")


def test_formula_is_read_from_pyproject(run_explain, tmp_path, monkeypatch):
    config = "[tool.tfidf-spec]\nformula.tf = 'sqrt(c)'\noptions.norm = ['l1', 'l2']"
    (tmp_path / "pyproject.toml").write_text(config)
    monkeypatch.chdir(tmp_path)
    assert run_explain("--format=json")["formula"]["tf"] == "sqrt(c)"
