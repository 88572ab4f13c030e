"""A module for each stage: read the archive, call the algorithm, commit."""
