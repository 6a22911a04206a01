"""Start the target that the user named, in this process or in a subprocess."""

from collections.abc import Callable
from typing import Any

from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.targets.loading import ArtefactAdapterFactory, load_local_target
from tfidf_spec.targets.program import ProgramTarget
from tfidf_spec.targets.resolution import describe_target
from tfidf_spec.targets.target import Target
from tfidf_spec.targets.worker import WorkerTarget


def open_target(
    source: Any,
    config: Config,
    load_adapter_factory: Callable[[], ArtefactAdapterFactory],
    use_subprocess: bool = True,
) -> Target:
    """Return the target for a name, a command as a list of words, a Python object or a Target.

    A Target is returned unchanged. A command is started, and checked for UTF-8 streams. With
    `use_subprocess`, a name loads in a worker process while `load_adapter_factory` loads the
    baseline model here, and its load errors are raised only by `get_info` or `receive_result`.
    Anything else loads in this process. Except in a worker, a failure raises SpecError now.
    """
    if isinstance(source, Target):
        return source
    if isinstance(source, str) and use_subprocess:
        return WorkerTarget(source, config, load_adapter_factory)
    adapt_artefact = load_adapter_factory()
    if not isinstance(source, list | tuple):
        return load_local_target(source, config.formula_config, config.input, adapt_artefact)
    try:
        program = ProgramTarget(source, config.timeout, config.max_reply_mb)
    except ValueError as error:
        raise SpecError(f"cannot load {describe_target(source)}: {error}") from None
    program.check_encoding()
    return program
