"""Random scenarios for the model gate, and an oracle that shares no code with it.

models       fitted baseline models, their corpus, and their outputs
corruptions  faults that an artefact can have
artefacts    the forms in which an artefact is passed to the gate
oracle       the expected exit code and number of flips
scenarios    a seeded choice of all of these, and of bounds
"""
