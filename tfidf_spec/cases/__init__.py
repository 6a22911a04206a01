"""The catalogue of conformance cases, and their adaptation to the constraints of a target."""
