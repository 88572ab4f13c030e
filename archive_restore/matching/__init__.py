"""From candidate pairs to posed seams, each with a probability. Start reading at `seam_matcher.py`."""
