"""What to do about a finding in an .onnx file."""

from tfidf_spec.core.options import DEFAULTS
from tfidf_spec.runner.finding import Finding
from tfidf_spec.targets.resolution import has_suffix

USE_EXPORTER = "export it with examples/onnx/export.py"
FIX_TOKENS = rf'use the converter option tokenexp=r"[\pL\pN_]{{2,}}", or {USE_EXPORTER}'
EXPORT_AGAIN = "export the model again, since the file may be of another fit"
NOT_POSSIBLE = "ONNX cannot do this; accept it as a known deviation, or set a bound"
REMEDY_BY_RULE = {
    "tokenize.unicode": FIX_TOKENS,
    "tokenize.min-length": FIX_TOKENS,
    "ngrams.bridge": FIX_TOKENS,
    "predict.label": f"{EXPORT_AGAIN}; for XGBoost, give its TfidfTransformer the option nan=True",
    "predict.score": f"{EXPORT_AGAIN}; for a quantized or float16 graph, set --max-score-error",
}


def get_remedy(finding: Finding, target_source: object) -> str | None:
    """Return the advice for `finding`, or None unless `target_source` names an .onnx file."""
    if not has_suffix(target_source, ".onnx"):
        return None
    if finding.stage in ("idf", "vocabulary", "predict"):
        return REMEDY_BY_RULE.get(finding.rule, EXPORT_AGAIN)
    if finding.rule == "preprocess.lowercase" and not "".join(finding.case.transform).isascii():
        return f"onnxruntime lowercases one character at a time. {NOT_POSSIBLE}"
    options = {**DEFAULTS, **finding.case.options}
    if options["analyzer"] != "word" or options["strip_accents"]:
        return NOT_POSSIBLE
    return REMEDY_BY_RULE.get(finding.rule, USE_EXPORTER)
