"""The metadata of each planted fault, keyed by its target name, as "faults.text:Casefolds"."""

STAGES = {}
DETECTING_GROUPS = {}


def register_fault(stage, group):
    """Return a class decorator that registers an implementation with exactly one fault.

    `stage` is the pipeline stage that has the fault. `group` is the id of a group of cases in a
    default check that detects it when run alone.
    """

    def register_class(implementation):
        target = f"{implementation.__module__}:{implementation.__name__}"
        STAGES[target] = stage
        DETECTING_GROUPS[target] = group
        return implementation

    return register_class
