"""Assemble a run from what the user named: the target, its baseline, the diagnosis, deviations."""

from contextlib import suppress
from functools import cached_property, partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

from tfidf_spec.cases.catalogue import CaseOrigin
from tfidf_spec.cases.constraints import CATALOGUE_REVISION
from tfidf_spec.commands.count_diagnoser import CountDiagnoser
from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.comparison.count_baseline import CountBaseline
from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.columns import Columns
from tfidf_spec.core.config import Config
from tfidf_spec.core.display import format_keyword_arguments
from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.deviations.check_matching import KnownDeviations
from tfidf_spec.diagnosis.driver import ExperimentDiagnoser
from tfidf_spec.models.artefacts import create_artefact_adapter
from tfidf_spec.reporting.case_formatter import ReplayContext
from tfidf_spec.reporting.reporter import Reporter
from tfidf_spec.runner.results import RunResults
from tfidf_spec.runner.run import Run
from tfidf_spec.targets.loading import ArtefactAdapterFactory
from tfidf_spec.targets.opening import open_target
from tfidf_spec.targets.resolution import describe_target
from tfidf_spec.targets.target import Target, TargetInfo

# The modules that load a model import SciPy, so they are imported only for a model.
if TYPE_CHECKING:
    from tfidf_spec.models.loading import FittedModel


class Session:
    """Loads each part when it is first needed, so that a named target can load in the background.

    `source` is the target, and `model_source` the --model if there is one.
    """

    def __init__(
        self, source: Any, config: Config, model_source: Any = None, use_subprocess: bool = True
    ) -> None:
        """Look up the known deviations of the target `source` in `config`, without starting it.

        A path object as `source` or `model_source` is stored as a string. With `use_subprocess`,
        a named target will run in a worker process.
        """
        self.source = _convert_path(source)
        self.name = describe_target(self.source)
        self.config = config
        self.model_source = _convert_path(model_source)
        self.has_model_argument = model_source is not None
        self.deviations = config.get_deviations(self.name)
        self.check_bounds = Bounds(max_score_error=config.bounds.max_score_error)
        self.results = RunResults()
        self.model: FittedModel | None = None  # the baseline's, once `get_run` has returned
        self._use_subprocess = use_subprocess
        self._target: Target | None = None
        self._run: Run | None = None
        self._known_deviations: KnownDeviations | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_target(self) -> Target:
        """Return the target, starting it on the first call. Raise SpecError if it cannot start.

        One in a worker process may still be loading, and then `get_run` raises its load error.
        """
        if self._target is None:
            self._target = open_target(
                self.source, self.config, self._load_adapter_factory, self._use_subprocess
            )
        return self._target

    def get_run(self) -> Run:
        """Return the run. The first call waits for the target, sets `model` and creates the run.

        That call also sends the model's sample inputs to a live target that is already fitted.
        Raise SpecError if the target or the model cannot be loaded or used.
        """
        if self._run is None:
            target = self.start_target()
            target_info = target.get_info()
            self._validate_input(target_info)
            self.model = self._select_model(target_info)
            takes_counts = target_info.declaration.input == "counts"
            diagnoser_class = CountDiagnoser if takes_counts else ExperimentDiagnoser
            run = Run(
                target,
                self._create_baselines(target_info),
                partial(diagnoser_class, exhaustive_origins=self._list_exhaustive_origins()),
                self._get_catalogue_revision(),
                self.results,
            )
            if self.model and target_info.is_live and target_info.declaration.built_in:
                # The first result fixes the output mapping, so it is for ordinary inputs.
                executor = run.executors[0]
                executor.execute_case(executor.build_case(self.model.sample.inputs))
            self._run = run
        return self._run

    def get_input_columns(self) -> Columns:
        """Load the run, and return the model's input columns; {} for plain text or no model."""
        self.get_run()
        return self.model.columns if self.model else {}

    def get_known_deviations(self) -> KnownDeviations:
        """Return the cached matcher of this target's known deviations. It may load the run."""
        if self._known_deviations is None:
            self._known_deviations = KnownDeviations(
                self.deviations, self.get_run(), self.has_model_argument
            )
        return self._known_deviations

    def create_reporter(self) -> Reporter:
        """Load the run, and return a new Reporter with the arguments for its replay snippets."""
        run = self.get_run()
        model_arguments = None
        if self.model and self.has_model_argument:
            is_named = isinstance(self.model_source, str)
            model_arguments = [f"model={self.model.name!r}" if is_named else "model=model"]
            if self.config.outputs:
                model_arguments.append(f"outputs={dict(self.config.outputs)!r}")
            if not self.model.has_own_settings:
                model_arguments += self._list_settings_arguments()
        elif self.model:
            model_arguments = []
        replay_context = ReplayContext(
            self.source if run.target_info.is_live else None, self.model_source, model_arguments
        )
        return Reporter(run, self.name, self.config, replay_context)

    def record_error(self, error: BaseException) -> str:
        """Store the message of `error` in `results.error` unless one is set; return the stored one.

        Anything but a SpecError or MemoryError is described as a fault in the suite.
        """
        cause = describe_error(error)
        if not isinstance(error, SpecError | MemoryError):
            cause = f"a fault in the suite: {cause}"
        self.results.error = self.results.error or cause
        return self.results.error

    def close(self) -> None:
        """Close the target if it was started."""
        if self._target:
            self._target.close()

    @cached_property
    def _model_argument(self) -> "FittedModel | None":
        """The model of `model_source`, loaded on first access, or None if there is no --model."""
        if self.model_source is None:
            return None
        from tfidf_spec.models.loading import FittedModel, load_model

        is_loaded = isinstance(self.model_source, FittedModel)
        return self.model_source if is_loaded else load_model(self.model_source, self.config)

    def _list_settings_arguments(self) -> list[str]:
        """Return a "name=value" argument of `replay` for each option with one configured value.

        Add `profile` and `formula` unless the formula is the default.
        """
        formula_config = self.config.formula_config
        settings = self.config.get_single_values()
        if formula_config != FormulaConfig():
            settings |= {"profile": formula_config.profile}
            settings |= {"formula": formula_config.get_overrides()}
        return [format_keyword_arguments({name: value}) for name, value in settings.items()]

    def _load_adapter_factory(self) -> ArtefactAdapterFactory:
        """Return `create_artefact_adapter` bound to the sample of the --model, which this loads.

        Without a --model, the sample is None.
        """
        sample = self._model_argument.sample if self._model_argument else None
        return partial(create_artefact_adapter, sample=sample)

    def _validate_input(self, target_info: TargetInfo) -> None:
        """Raise SpecError if the input "counts" is configured or declared together with a --model.

        Also raise it if "counts" is configured, but a live target declares another input.
        """
        declared_input = target_info.declaration.input
        if "counts" in (declared_input, self.config.input) and self.has_model_argument:
            raise SpecError("a --model takes text, so it cannot be the baseline for counts")
        if self.config.input == "counts" != declared_input and target_info.is_live:
            raise SpecError(f"{self.name} takes {declared_input}, and cannot be given counts")

    def _select_model(self, target_info: TargetInfo) -> "FittedModel | None":
        """Return the --model, or else the target itself if it is a fitted model, or else None.

        Raise SpecError for a --model with a target that fits, and for a fitted target without one
        that cannot be loaded as a model or described by the reference.
        """
        declaration = target_info.declaration
        if self._model_argument and declaration.learns_vocabulary:
            raise SpecError(f"{self.name} fits a model of its own, so --model is not for it")
        if self._model_argument or not declaration.built_in:
            return self._model_argument
        from tfidf_spec.models.loading import load_model

        problem = "is already fitted"
        with suppress(SpecError):
            model = load_model(self.source)
            reasons = [s.undescribed_reason for s in model.vectorizers if s.undescribed_reason]
            if not reasons:
                return model
            problem += f", and the reference cannot describe it, since {reasons[0]}"
        raise SpecError(f"the target {self.name} {problem}; pass its baseline with --model")

    def _create_baselines(self, target_info: TargetInfo) -> list[Baseline]:
        """Return one baseline for the formula, or one for each vectorizer if there is a `model`.

        Those of a model compare with the model itself under --model, and otherwise with the
        reference. A target that takes counts gets one CountBaseline.
        """
        if target_info.declaration.input == "counts":
            return [CountBaseline(self.config, target_info)]
        if self.model is None:
            return [Baseline(self.config, target_info)]
        from tfidf_spec.models.baseline import create_model_baselines, create_reference_baselines

        create = create_model_baselines if self.has_model_argument else create_reference_baselines
        return list(create(self.model, self.config, target_info))

    def _get_catalogue_revision(self) -> int:
        """Return the oldest revision for which a known deviation stores fingerprints.

        Return CATALOGUE_REVISION if none does, or when deviations are being written.
        """
        entries = [] if self.config.is_writing_deviations else self.deviations
        revisions = [entry.revision for entry in entries if entry.revision]
        return min(revisions, default=CATALOGUE_REVISION)

    def _list_exhaustive_origins(self) -> frozenset[CaseOrigin]:
        """Return the origins of the cases that a deviation may accept by their causes alone.

        That is none without known deviations. Otherwise it is all but CORPUS and, unless there is
        a --model, VERSIONED.
        """
        if not self.deviations:
            return frozenset()
        # The versioned cases of a model change with each fit, so no fingerprint covers them.
        fingerprinted = set() if self.has_model_argument else {CaseOrigin.VERSIONED}
        return frozenset(CaseOrigin) - fingerprinted - {CaseOrigin.CORPUS}


def _convert_path(value: Any) -> Any:
    """Return a path object as a string, and any other value unchanged."""
    return fspath(value) if isinstance(value, PathLike) else value
