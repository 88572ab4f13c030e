"""Scores a restoration against its truth."""
