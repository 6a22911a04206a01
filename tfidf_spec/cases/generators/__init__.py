"""Builders of the generated cases, one module for each kind of input."""
