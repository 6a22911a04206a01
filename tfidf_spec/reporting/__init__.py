"""Format a verdict and its findings as text, JSON and JUnit."""
