"""Breaks whole pictures into fragments with a known truth."""
