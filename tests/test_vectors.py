"""`tfidf-spec vectors`: the exported files, their size limit, and safe overwriting."""

import json
from itertools import count
from pathlib import Path

import jsonschema
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.commands import vectors
from tfidf_spec.commands.vectors import export_vectors
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.models.loading import load_model


def read_directory(directory):
    """Return {file name: bytes} for the files in `directory`."""
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.slow
def test_export_matches_schema_and_is_deterministic(tmp_path):
    config = Config(FormulaConfig("sklearn"))
    vector_count = export_vectors(tmp_path, config)
    first_export = read_directory(tmp_path)
    files = {name: json.loads(content) for name, content in first_export.items()}
    for name in ("index.json", "edges.json", "pairs.json"):
        jsonschema.validate(files[name], files["schema.json"])
    vectors_by_id = {
        vector["id"]: vector
        for name in files["index.json"]["files"]
        for vector in files[name]["vectors"]
    }
    assert len(vectors_by_id) == vector_count
    assert sum(map(len, first_export.values())) < 5_000_000
    assert vectors_by_id["reversed-range"]["expected"] is None
    assert vectors_by_id["max-df-all"]["options"]["max_df"] == {"proportion": 1.0}
    assert "top-with-ties" not in vectors_by_id
    assert len(files["flags.json"]["vectors"]) == 864
    assert round(vectors_by_id["messages-row-2"]["expected"]["rows"][2]["now"], 3) == 0.706

    # A second export replaces a reformatted file, and keeps an unrelated one.
    (tmp_path / "index.json").write_text(json.dumps(files["index.json"], indent=4))
    (tmp_path / "notes.txt").write_bytes(b"unrelated")
    export_vectors(tmp_path, config)
    assert read_directory(tmp_path) == first_export | {"notes.txt": b"unrelated"}


def test_large_includes_vectors_beyond_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "CASE_GROUPS", {"pairs": vectors.CASE_GROUPS["pairs"]})
    monkeypatch.setattr(vectors, "MAX_EXPORT_BYTES", 20_000)
    default_count = export_vectors(tmp_path, Config())
    large_count = export_vectors(tmp_path / "all", Config(), large=True)
    assert 0 < default_count < large_count
    assert (tmp_path / "pairs.json").stat().st_size < 21_000


@pytest.mark.parametrize("file_type", ["regular", "symlink"])
def test_export_refuses_to_overwrite_unrelated_file(tmp_path, file_type):
    path = tmp_path / "schema.json"
    if file_type == "regular":
        path.write_text("{}")
    else:
        path.symlink_to("missing")
    with pytest.raises(SpecError, match=r"schema\.json is not an exported file"):
        export_vectors(tmp_path, Config())
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("method_name", ["write_bytes", "replace"])
def test_interrupted_export_is_atomic(tmp_path, monkeypatch, method_name):
    def export_model(output_directory, document):
        export_vectors(output_directory, Config(), load_model(TfidfVectorizer().fit([document])))

    monkeypatch.setattr(vectors, "CASE_GROUPS", {"every-term": vectors.CASE_GROUPS["every-term"]})
    export_model(tmp_path / "old", "oak elm")
    export_model(tmp_path / "new", "ash fir")
    consistent_states = [read_directory(tmp_path / "old"), read_directory(tmp_path / "new")]
    original_method = getattr(Path, method_name)
    call_numbers = count(1)

    def interrupt_fourth_call(path, argument):
        if next(call_numbers) == 4:
            raise KeyboardInterrupt
        return original_method(path, argument)

    monkeypatch.setattr(Path, method_name, interrupt_fourth_call)
    with pytest.raises(KeyboardInterrupt):
        export_model(tmp_path / "old", "ash fir")
    assert read_directory(tmp_path / "old") in consistent_states
