"""`compare` attributes every mismatching document of a large corpus to a mutation."""

import re
from copy import deepcopy

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from small import OnlyTransform

from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config


@pytest.fixture
def model():
    return TfidfVectorizer().fit(["oak elm", "oak caf", "fir"])


@pytest.mark.parametrize("document_index", [5000, 15_000, 29_999])
def test_second_cause_in_one_document_is_reported_at_any_index(model, document_index):
    faulty_model = deepcopy(model).set_params(lowercase=False, token_pattern=r"(?a)\w\w+")
    documents = ["Oak elm"] * 30_000
    documents[document_index] = "café"
    findings = compare(OnlyTransform(faulty_model.transform), documents, Config(), model).findings
    failure_count_by_rule = {finding.rule: finding.failure_count for finding in findings}
    assert failure_count_by_rule == {"preprocess.lowercase": 29_999, "tokenize.unicode": 1}


@pytest.mark.parametrize("hint", ["cut after 40 characters", "cut after 12 tokens", "has 2.5, not"])
def test_estimated_mutation_explains_later_batches(model, hint):
    def transform_first_characters(documents):
        return model.transform([document[:40] for document in documents])

    def transform_first_tokens(documents):
        return model.transform(
            [" ".join(re.findall(r"\w\w+", document)[:12]) for document in documents]
        )

    modified_idf_model = deepcopy(model)
    modified_idf_model.idf_ = np.append(model.idf_[:-1], 2.5)
    transform_by_hint = {
        "cut after 40 characters": transform_first_characters,
        "cut after 12 tokens": transform_first_tokens,
        "has 2.5, not": modified_idf_model.transform,
    }
    documents = ["oak " * 15 + "elm"] * 8000
    [finding] = compare(OnlyTransform(transform_by_hint[hint]), documents, Config(), model).findings
    assert hint in finding.hint
    assert finding.failure_count == 8000
