"""Brings scans of every resolution to one reference resolution. Each material chooses its working zoom from there."""

from __future__ import annotations

import numpy as np

MM_PER_INCH = 25.4
UNKNOWN_DPI = 0
LEAST_UNTAGGED = 5  # fragments of unknown resolution, before their median size is taken as evidence


def reference_dpi(dpi: np.ndarray, areas_px: np.ndarray, current: float | None) -> float:
    """The resolution that scans are brought to, and that those of unknown resolution are taken to have.

    It is the one that makes the unknown fragments most like the others in size. Where those are few, it is the
    `current` one as long as any scan has it, or else the commonest.
    """
    known = dpi > UNKNOWN_DPI
    resolutions, counts = np.unique(dpi[known], return_counts=True)
    if not len(resolutions):
        return UNKNOWN_DPI
    if (~known).sum() >= LEAST_UNTAGGED:
        median_side_inches = np.median(np.sqrt(areas_px[known]) / dpi[known])
        likely_dpi = np.median(np.sqrt(areas_px[~known])) / median_side_inches
        return float(resolutions[np.argmin(np.abs(np.log(resolutions / likely_dpi)))])
    if current and current in resolutions:
        return float(current)
    return float(resolutions[counts.argmax()])


def scales_to_reference(dpi: np.ndarray, reference: float) -> np.ndarray:
    """Reference pixels to each of a fragment's own; 1 where either resolution is unknown."""
    known = (dpi > UNKNOWN_DPI) & (reference > UNKNOWN_DPI)
    return np.divide(reference, dpi, out=np.ones(len(dpi)), where=known)
