"""From candidate pairs to posed seams, each with a probability."""
