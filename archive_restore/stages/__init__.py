"""One module a stage: read the archive, call the algorithm, commit."""
