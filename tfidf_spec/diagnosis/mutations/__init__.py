"""Mutations of the reference, and the search for those that reproduce a target's results."""
