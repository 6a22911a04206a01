"""A mutation overrides one method of the reference so that it reproduces a known bug."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tfidf_spec.core.counting import COUNTING_METHOD_NAMES
from tfidf_spec.core.optimized_reference import OptimizedTfidf
from tfidf_spec.core.options import OptionValues, is_same_value
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

# A bound method of Tfidf that maps one document's counts to its tf values or its weights.
type RowMethod = Callable[[Model, Counts], Row]
# Modifies a new Tfidf in place. The second argument holds the options passed to its constructor.
type InitHook = Callable[[Tfidf, OptionValues], None]


@dataclass(frozen=True, eq=False)
class Mutation:
    """An override of one method of Tfidf. Instances are compared and hashed by identity."""

    # Permanent, because users' configs store it: a kebab-case name, then any parameters, all
    # separated by colons. Alternative implementations of one bug share an id.
    id: str
    rule: str  # the id of the rule that a target with this bug violates
    description: str  # shown to the user; older configs store this text in place of the id
    method: Callable[..., Any]  # the method of Tfidf to override
    # Called with the Tfidf instance, the original bound method, and that method's arguments.
    override: Callable[..., Any]
    required_options: OptionValues = field(default_factory=dict)
    # Replaces `rule` under a fixed vocabulary, where an extra token affects only n-grams.
    fixed_vocabulary_rule: str | None = None
    is_general: bool = True  # False if it contains values measured against one particular model

    def is_applicable(self, options: OptionValues) -> bool:
        """Return whether `options`, which include the defaults, match `required_options`."""
        return all(
            is_same_value(options.get(name), value) for name, value in self.required_options.items()
        )


@lru_cache(maxsize=1024)
def apply_mutations(*mutations: Mutation) -> type[Tfidf]:
    """Return a subclass of Tfidf with `mutations` applied, or Tfidf itself if there are none.

    Of two mutations that override the same method, the later wraps the earlier.
    """
    if not mutations:
        return Tfidf
    # Mutations of the counting methods go first, so that classes which count alike inherit
    # identical methods and therefore share cached counts.
    *inner, outer = sorted(
        mutations, key=lambda mutation: mutation.method.__name__ not in COUNTING_METHOD_NAMES
    )
    base_class = apply_mutations(*inner) if inner else OptimizedTfidf
    method_name = outer.method.__name__
    original = getattr(base_class, method_name)

    def call_override(tfidf: Tfidf, *arguments: Any, **keywords: Any) -> Any:
        """Call `outer.override` with `tfidf`, `original` bound to `tfidf`, and the arguments."""
        return outer.override(tfidf, original.__get__(tfidf), *arguments, **keywords)

    return type("MutatedTfidf", (base_class,), {method_name: call_override})


def create_init_mutation(
    mutation_id: str, rule: str, description: str, hook: InitHook, required_options: OptionValues
) -> Mutation:
    """Return a mutation that calls `hook` on each Tfidf instance after its constructor."""

    def initialize_with_hook(
        tfidf: Tfidf, original: Callable[..., None], *arguments: Any, **options: Any
    ) -> None:
        """Call the constructor `original`, then `hook` with `tfidf` and the passed `options`."""
        original(*arguments, **options)
        hook(tfidf, options)

    return Mutation(
        mutation_id, rule, description, Tfidf.__init__, initialize_with_hook, required_options
    )


def create_option_mutation(
    mutation_id: str,
    rule: str,
    description: str,
    forced_options: OptionValues,
    required_options: OptionValues,
) -> Mutation:
    """Return a mutation that uses the values in `forced_options`, whatever the caller passes."""

    def force_options(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Overwrite the options of `tfidf` with `forced_options`, ignoring `passed_options`."""
        tfidf.options = tfidf.options._replace(**forced_options)

    return create_init_mutation(mutation_id, rule, description, force_options, required_options)
