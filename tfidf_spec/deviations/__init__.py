"""Known deviations: their fingerprints, matching them to failures, and writing them."""
