"""The model gate: compare an artefact with the fitted model that it was made from.

The model is the baseline. Each output of the artefact is mapped to a method of the model by its
name, type and shape before any value is compared, and invalid output is never tolerated.
"""
