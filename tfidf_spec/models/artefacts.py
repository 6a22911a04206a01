"""Choose the adapter for a fitted artefact. Its libraries are imported only when it is needed."""

from typing import Any

from tfidf_spec.core.protocol import Adapter
from tfidf_spec.models.sample import ModelSample


def create_artefact_adapter(artefact: Any, sample: ModelSample | None) -> Adapter:
    """Return the adapter for a Python object, or for the path of an .onnx file.

    `sample` is that of the baseline model, or None if there is none.
    """
    if isinstance(artefact, str):
        from tfidf_spec.models.onnx_adapter import OnnxAdapter

        return OnnxAdapter(artefact, sample)
    from tfidf_spec.models.object_adapter import ObjectAdapter

    return ObjectAdapter(artefact, sample)
