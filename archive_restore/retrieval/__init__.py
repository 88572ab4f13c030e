"""Top-K: which fragments are worth matching against each other."""
