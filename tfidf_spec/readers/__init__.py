"""Read corpora and stored tables from files."""
