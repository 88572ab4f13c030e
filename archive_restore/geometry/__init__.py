"""Outlines, ribbons and poses. A point is a complex number, x + iy, with y down as in a picture."""
