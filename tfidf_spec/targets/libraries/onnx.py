"""The adapter that exports a TfidfVectorizer with skl2onnx and runs it with onnxruntime."""

import numpy as np
import onnxruntime
import skl2onnx
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.targets.libraries import declare_options

SUPPORTED_OPTIONS = (
    "lowercase",
    "stop_words",
    "ngram_range",
    "binary",
    "sublinear_tf",
    "use_idf",
    "norm",
)
LOG_FATAL_ONLY = 4


class Onnx:
    """Exports a model for each request, from the vocabulary and idf in it. It never fits."""

    declaration = Declaration(
        name=f"skl2onnx {skl2onnx.__version__}, onnxruntime {onnxruntime.__version__}",
        fits=False,
        precision="float32",
        options=declare_options(
            analyzer=["word", "char"], **dict.fromkeys(SUPPORTED_OPTIONS, "any")
        ),
    )

    def __init__(self, tokenexp: str | None = None) -> None:
        """`tokenexp` is the converter's token pattern option, for the word analyzer."""
        self.tokenexp = tokenexp
        self.session_options = onnxruntime.SessionOptions()
        self.session_options.intra_op_num_threads = 1
        self.session_options.log_severity_level = LOG_FATAL_ONLY

    def run(self, request: Request) -> Reply:
        """Export a vectorizer with the vocabulary, idf and options of `request`, and run it.

        Return only the rows for `request.transform`. Raise Unsupported if the model does not export
        or load, and ValueError if onnxruntime rejects the documents.
        """
        options = {name: value for name, value in request.options.items() if name != "dtype"}
        vectorizer = TfidfVectorizer(vocabulary=request.vocabulary, **options).fit([""])
        if request.idf is not None:
            vectorizer.idf_ = np.array(request.idf)
        inputs = [("text", StringTensorType([None, 1]))]
        tokenexp = self.tokenexp if vectorizer.analyzer == "word" else None
        converter_options = {TfidfVectorizer: {"locale": "C.UTF-8", "tokenexp": tokenexp}}
        # A model that does not export or load cannot be deployed, so it is not a failure.
        try:
            model = skl2onnx.convert_sklearn(
                vectorizer, initial_types=inputs, options=converter_options
            )
        except (RuntimeError, NotImplementedError):
            raise Unsupported("skl2onnx refuses to export this vocabulary") from None
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), self.session_options)
        except (Fail, InvalidArgument):
            raise Unsupported("the export does not load: an n-gram length has no term") from None
        batch = np.array(request.transform, dtype=object).reshape(-1, 1)
        try:
            return Reply(rows=session.run(None, {"text": batch})[0])
        except InvalidArgument as error:
            raise ValueError(error) from None
