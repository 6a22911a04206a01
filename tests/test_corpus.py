"""Reading a corpus from text files, delimited files, Parquet and directories."""

import pandas as pd
import pytest
from prerequisites import require_module

from tfidf_spec.core.errors import SpecError
from tfidf_spec.readers import limits
from tfidf_spec.readers.corpus import Corpus
from tfidf_spec.readers.sheets import read_sheet
from tfidf_spec.reference import Tfidf

DOCUMENTS = ("café, please", 'say "hi"; bye')
CSV = 'label,text\nham,"café, please"\nspam,"say ""hi""; bye"\n'
LINE_TERMINATORS = ["\n", "\r\n", "\r"]


@pytest.fixture
def read_corpus(tmp_path):
    """Provide a function that writes `content` to the file `name`, and opens it as a Corpus."""

    def write_and_read(name, content, column=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Corpus(tmp_path / name, column, **options)

    return write_and_read


def write_parquet_directory(directory, parts):
    """Write `parts`, a dict from relative path to columns, and Spark's metadata files."""
    require_module("pyarrow")
    for relative_path, columns in parts.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_parquet(path)
        path.with_name(f".{path.name}.crc").write_bytes(b"crc\0")
    (directory / "_SUCCESS").touch()
    return directory


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.txt", 'café, please\nsay "hi"; bye', None),
        ("a.txt", '\ufeffcafé, please\r\n\r\n  \r\nsay "hi"; bye\r\n', None),
        ("a.txt", 'café, please\rsay "hi"; bye\r', None),
        ("a.csv", CSV, "text"),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n").replace("text", " TEXT "), "text"),
        ("a.csv", "My export\n\n" + CSV.replace("\nspam", "\n,\n\nspam"), "text"),
        ("a.csv", 'label;text\nham;café, please\nspam;"say ""hi""; bye"\n', "text"),
        ("a.csv", 'label, text\nham, "café, please"\nspam, "say ""hi""; bye"\n', "text"),
        ("a.tsv", 'label\ttext\nham\tcafé, please\nspam\tsay "hi"; bye\n', "text"),
        ("a.tsv", 'label\ttext\nham\tcafé, please\nspam\t"say ""hi""; bye"\n', "text"),
        ("plain", 'ham\tcafé, please\nspam\tsay "hi"; bye\n', "2"),
        ("plain", 'ham\tcafé, please\r\nspam\tsay "hi"; bye\r\n', "2"),
        ("a.jsonl", '"café, please"\n\n"say \\"hi\\"; bye"\n', None),
        ("a.jsonl", '{"Text": "café, please", "id": 1}\n{"text": "say \\"hi\\"; bye"}', "text"),
    ],
)
def test_formats_give_same_documents(read_corpus, name, content, column):
    assert tuple(read_corpus(name, content, column)) == DOCUMENTS


def test_unicode_line_separators_do_not_split_documents(read_corpus):
    document = "aa\u2028bb\x0ccc\x85dd"
    assert list(read_corpus("a.txt", f"{document}\n")) == [document]


def test_summary_counts_empty_documents_and_blank_lines(read_corpus):
    summary = read_corpus("a.csv", "id,text\n1,aa\n\n2,\n,\n", "text").format_summary()
    assert summary == 'Read 2 documents (1 empty); skipped 2 blank lines. The first is "aa"'


def test_quotes_in_unquoted_tsv_are_text(read_corpus):
    corpus = read_corpus("a.tsv", 'ham\t"hello\nspam\t"win" now\nham\tbye"\n', "2")
    assert list(corpus) == ['"hello', '"win" now', 'bye"']


@pytest.mark.parametrize(
    ("name", "content", "column", "expected"),
    [
        (
            "a.csv",
            "1;Hallo, wie geht es\n2;Gut, danke\n",
            "2",
            ["Hallo, wie geht es", "Gut, danke"],
        ),
        ("a.csv", "1\tHallo,wie\n2\tGut,danke\n", "2", ["Hallo,wie", "Gut,danke"]),
        ("a.csv", "Home | About us\nNews | Today\n", "1", ["Home | About us", "News | Today"]),
        ("a.csv", "text\nHome | About us\nYes, no\n", "text", ["Home | About us", "Yes, no"]),
        ("a.csv", 'text\naa\n""\n\nbb\n', "text", ["aa", "", "bb"]),
        ("a.csv", "sep=;\n1;aa,bb\n2;cc,dd\n", "2", ["aa,bb", "cc,dd"]),
        ("a.csv", "sep=;\r\n1;aa,bb\r\n2;cc,dd\r\n", "2", ["aa,bb", "cc,dd"]),
        ("a.csv", "sep=;\nid;text\n1;aa\n", "text", ["aa"]),
        ("a.tsv", 'id\ttext\n1\t"aa\nbb\tcc"\n2\tdd\n', "text", ["aa\nbb\tcc", "dd"]),
    ],
)
def test_dialect_detection(read_corpus, name, content, column, expected):
    assert list(read_corpus(name, content, column)) == expected


@pytest.mark.parametrize("terminator", LINE_TERMINATORS)
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_quoted_fields_keep_line_breaks(read_corpus, tmp_path, name, delimiter, terminator):
    texts = ["Dear all,\r\nsee you\r\nsoon", "aa\rbb", "aa\nbb", "aa\r\n\r\n", "\rbb"]
    rows = [("id", "text"), *((str(index), f'"{text}"') for index, text in enumerate(texts))]
    content = "".join(delimiter.join(row) + terminator for row in rows)
    corpus = read_corpus(name, content, "text")
    assert list(corpus) == texts
    assert "spans lines in 5 rows, first at line 2" in corpus.format_summary()
    assert [record.fields[1] for record in read_sheet(tmp_path / name).records] == texts


def test_delimiter_option_resolves_ambiguity(read_corpus):
    assert list(read_corpus("a.csv", "1;aa,bb\n", "2", delimiter=";")) == ["aa,bb"]
    assert list(read_corpus("a.txt", "ham\taa\n", delimiter="none")) == ["ham\taa"]


def test_column_number_is_not_matched_as_name(read_corpus):
    assert list(read_corpus("a.csv", "1,aa\n2,bb\n3,cc\n", "2")) == ["aa", "bb", "cc"]


def test_summary_reports_multiline_field(read_corpus):
    corpus = read_corpus("a.csv", 'id,text\n1,"hello\n2,win\n3,bye"\n', "text")
    assert list(corpus) == ["hello\n2,win\n3,bye"]
    assert "spans lines in 1 row, first at line 2" in corpus.format_summary()


def test_text_directory_gives_exact_file_contents(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.txt", "sub/c.TXT", "a.md", ".hidden.txt", "x.png"):
        (tmp_path / name).write_bytes(f"{name}\r\nmore\n".encode())
    corpus = Corpus(tmp_path)
    assert list(corpus) == ["a.md\r\nmore\n", "b.txt\r\nmore\n", "sub/c.TXT\r\nmore\n"]
    assert "Skipped 1 file of other types" in corpus.format_summary()


@pytest.mark.parametrize("name", ["out.parquet", "out"])
@pytest.mark.slow
def test_parquet_directory_is_read_in_path_order(tmp_path, name):
    parts = {
        "part-00002.snappy.parquet": {"id": [3], "text": ["cc"]},
        "part-00000.snappy.parquet": {"text": ["aa", "bb"], "id": [1, 2]},
        "part-00001.snappy.parquet": {"text": [], "id": []},
        "000003_0": {"text": ["dd"], "id": [4]},
        "_temporary/part-00004.parquet": {"text": ["uncommitted"], "id": [5]},
    }
    directory = write_parquet_directory(tmp_path / name, parts)
    assert list(Corpus(directory, "text")) == ["dd", "aa", "bb", "cc"]
    with pytest.raises(SpecError, match="--column; found 'text', 'id'"):
        Corpus(directory / "part-00000.snappy.parquet")


@pytest.mark.slow
def test_hive_partitions_become_columns(tmp_path):
    parts = {
        "label=spam/part-0.parquet": {"text": ["cc"]},
        "label=a%2Fb/part-0.parquet": {"text": ["bb"]},
        "label=__HIVE_DEFAULT_PARTITION__/part-0.parquet": {"text": ["aa"]},
    }
    sheet = read_sheet(write_parquet_directory(tmp_path / "out.parquet", parts))
    assert sheet.header == ["text", "label"]
    assert list(sheet.records) == [(1, ["aa", None]), (2, ["bb", "a/b"]), (3, ["cc", "spam"])]


@pytest.mark.slow
def test_parquet_directory_is_streamed(tmp_path):
    parts = {"part-0.parquet": {"text": ["aa"] * 2000}}
    directory = write_parquet_directory(tmp_path / "out.parquet", parts)
    (directory / "part-1.parquet").write_bytes(b"PAR1 truncated")
    corpus = Corpus(directory, "text", in_memory=False)
    with pytest.raises(SpecError, match=r"out\.parquet: part-1\.parquet: "):
        list(corpus)
    assert corpus.get_counts()["documents"] == 2000


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"_temporary/a.parquet": {"text": ["aa"]}}, "contains no Parquet files"),
        ({"a.parquet": {"text": ["aa"]}, "b.parquet": {"body": ["bb"]}}, "b.parquet has the col"),
    ],
)
@pytest.mark.slow
def test_invalid_parquet_directory_is_rejected(tmp_path, parts, message):
    with pytest.raises(SpecError, match=message):
        Corpus(write_parquet_directory(tmp_path / "out.parquet", parts), "text")


def test_encoding_option(read_corpus):
    assert list(read_corpus("a.txt", b"caf\xe9", encoding="cp1252")) == ["café"]


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("a.txt", b"caf\xe9", None, "not utf-8; specify --encoding"),
        ("a.txt", "aa bb".encode("utf-16-le"), None, "if it is UTF-16"),
        ("a.txt", "\n\n", None, "no documents"),
        ("a.csv", CSV, None, "--column; found 'label', 'text'"),
        ("a.csv", CSV, "body", "no column 'body'; found 'label', 'text'"),
        ("a.csv", "\n" * 30 + CSV, None, "no header in the first 30 lines"),
        ("a.csv", "text,text\na,b", "text", "two columns"),
        ("a.csv", 'id,text\n1,"hello\n2,win\n', "text", "line 2 has a quote"),
        ("a.csv", "id,text\n1,hello, you\n", "text", "line 2 has 3 fields, expected 2"),
        ("a.csv", "id,text,note\n1,See you, at noon,\n", "text", "line 2 has 4 fields, expected 3"),
        ("a.csv", "1;aa,bb\n2;cc,dd\n", "2", "specify --delimiter"),
        ("a.tsv", 'ham\t"hello\nspam\twin\nham\tbye"\n', "2", "may join several lines"),
        ("a.tsv", 'ham\t"hello\rspam\twin\rham\tbye"\r', "2", "may join several lines"),
        ("a.txt", "ham\tSee you\nspam\tWin\n", None, "the lines contain tabs"),
        ("a.jsonl", '"aa"\n{"text": ', None, "line 2 is not one complete JSON value"),
        ("a.jsonl", '{"text": null}', "text", "line 1: the document is null"),
        ("a.jsonl", '"aa"\n{}', None, "line 2 is an object with no fields"),
        ("a.jsonl", "{}", "text", "line 1 is an object with no fields"),
        ("a.xlsx", "PK", None, "save it as"),
    ],
)
def test_error_message_names_cause(read_corpus, name, content, column, message):
    with pytest.raises(SpecError, match=message):
        read_corpus(name, content, column)


def test_size_limits(tmp_path):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(limits.MAX_CORPUS_BYTES + 1)
    with pytest.raises(SpecError, match="over the limit of 256,000,000 bytes"):
        Corpus(tmp_path / "a.txt")
    with pytest.raises(SpecError, match="2,000,000 documents"):
        limits.load_documents([""] * 2_000_001, Tfidf().options)
    with pytest.raises(SpecError, match="terms with these options"):
        limits.load_documents(["a" * 10**5], Tfidf(analyzer="char", ngram_range=(1, 999)).options)
