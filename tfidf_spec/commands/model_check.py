"""Compare a fitted model with the reference, given its own options, terms and idf."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.catalogue import CASE_GROUPS
from tfidf_spec.commands.session import Session
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError, Unsupported
from tfidf_spec.diagnosis.driver import ExperimentDiagnoser
from tfidf_spec.models.baseline import create_reference_baselines
from tfidf_spec.models.loading import FittedModel
from tfidf_spec.models.object_adapter import ObjectAdapter
from tfidf_spec.models.vectorizer_spec import VectorizerSpec
from tfidf_spec.reporting.case_formatter import ReplayContext
from tfidf_spec.reporting.reporter import Reporter
from tfidf_spec.runner.finding import MODEL_FAILURE_NOTE, Finding
from tfidf_spec.runner.run import Run
from tfidf_spec.targets.target import LocalTarget

QUICK_GROUP_IDS = ("terms-for-tf.monotonic",)
MISSING_IDF = (
    "it has use_idf=True and no idf values, so it weighs without them; a model that another"
    " version of scikit-learn pickled can lose them"
)


def record_model_faults(session: Session, group_ids: Sequence[str]) -> None:
    """Compare the session's model with the reference on `group_ids`, and record the findings.

    Do nothing without a model, or for a model.json. If the model is itself the target, record only
    a missing idf, since the full check covers the rest.
    """
    run, model = session.get_run(), session.model
    if model and model.instrumented:
        group_ids = group_ids if session.has_model_argument else ()
        for finding in _find_faults(model, group_ids)[1]:
            run.record_finding(finding, count=0)


def get_verified_vectorizer(
    model: FittedModel, purpose: str, group_ids: Sequence[str]
) -> VectorizerSpec:
    """Return the model's only vectorizer, verified against the reference on `group_ids`.

    Raise SpecError, "it cannot be `purpose`", if it has several or options cannot describe it, and
    SpecError with the first finding if it fails. A model.json is returned without running any case.
    """
    spec = model.vectorizers[0]
    reason = spec.undescribed_reason
    if len(model.vectorizers) > 1:
        reason = reason or "it has several vectorizers"
    if reason:
        raise SpecError(f"{model.name} cannot be {purpose}, since {reason}")
    if model.instrumented:
        run, faults = _find_faults(
            replace(model, vectorizers=[replace(spec, user_method=None)]), group_ids
        )
        if faults:
            reporter = Reporter(run, model.name, Config(), ReplayContext(model.name, None, []))
            report = reporter.report_finding(faults[0])
            raise SpecError(f"{model.name} does not follow its own settings:\n{report}")
    return spec


def _find_faults(model: FittedModel, group_ids: Sequence[str]) -> tuple[Run, list[Finding]]:
    """Compare the model with the reference on `group_ids`. Return (the run, its root findings).

    Skip vectorizers with an `undescribed_reason` or a `user_method`. Of the others, the first with
    a missing idf also gives a finding, even with no groups.
    """
    assert model.instrumented is not None
    target = LocalTarget(ObjectAdapter(model.instrumented.original, None), owns_adapter=True)
    baselines = create_reference_baselines(model, Config(), target.get_info())
    run = Run(target, baselines, ExperimentDiagnoser)
    described = {
        index: spec
        for index, spec in enumerate(model.vectorizers)
        if not (spec.undescribed_reason or spec.user_method)
    }
    without_idf = [index for index, spec in described.items() if spec.is_idf_missing]
    findings = [_describe_missing_idf(described[index], index) for index in without_idf[:1]]
    for group_id in group_ids if described else ():
        for case in run.get_cases(CASE_GROUPS[group_id]):
            if case.vectorizer_index in described:
                with suppress(Unsupported):
                    run.results.outcomes += run.compare_case(case, run.results)
    for outcome in run.results.outcomes:
        findings += run.diagnose_outcome(outcome)
    roots = [finding for finding in dict.fromkeys(findings) if not finding.parent]
    return run, list(map(_attribute_to_model, roots))


def _describe_missing_idf(spec: VectorizerSpec, index: int) -> Finding:
    """Return an "idf.product" finding that vectorizer `index` has use_idf but no idf values.

    Its example is one document of the first three terms of `spec`. Nothing is executed.
    """
    case = Case((), (" ".join(spec.terms[:3]),), spec.options)
    mismatch = Mismatch("malformed", "idf values", "none")
    return Finding("idf.product", case, mismatch, MISSING_IDF, vectorizer_index=index)


def _attribute_to_model(finding: Finding) -> Finding:
    """Return a copy of `finding` with MODEL_FAILURE_NOTE prepended, which replays on the model."""
    note = "; ".join(filter(None, [MODEL_FAILURE_NOTE, finding.note]))
    return replace(finding, note=note, replay_subject="model")
