"""From the files that users bring to pixels, points and rows."""
