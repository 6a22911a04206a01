"""The planted faults: subclasses of the correct port that have one fault each."""

from faults import size, state, text, vocabulary, weights
from faults.registry import DETECTING_GROUPS, STAGES

__all__ = ["DETECTING_GROUPS", "STAGES", "size", "state", "text", "vocabulary", "weights"]
