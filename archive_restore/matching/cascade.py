"""One probability for each seam: boosted trees on the cheap evidence, and the pair network where they are unsure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from archive_restore.matching.evidence import COLUMN
from archive_restore.matching.groups import Seams
from archive_restore.matching.outlines import Outlines
from archive_restore.matching.windows import cut_windows
from archive_restore.models.windows import Windows

UNDECIDED = (0.05, 0.98)


def undecided(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities > UNDECIDED[0]) & (probabilities < UNDECIDED[1])


def windows_of(outlines: Outlines, seams: Seams, rows: np.ndarray) -> Windows:
    ends = np.cumsum(seams.lengths)
    return cut_windows(outlines, seams.seeds[rows], [seams.nodes[ends[r] - seams.lengths[r] : ends[r]] for r in rows])


@dataclass(frozen=True)
class Cascade:
    trees: Callable[[np.ndarray], np.ndarray]  # features to probabilities; an unknown feature is NaN
    network: Callable[[Windows], np.ndarray] | None

    def __call__(self, outlines: Outlines, seams: Seams, rows: np.ndarray) -> np.ndarray:
        """The probabilities of `rows`. The network's logit is kept among their features, so it runs once a seam."""
        probabilities = self.trees(seams.features[rows])
        unsure = undecided(probabilities) & np.isnan(seams.features[rows, COLUMN["network"]])
        if self.network and unsure.any():
            seams.features[rows[unsure], COLUMN["network"]] = self.network(windows_of(outlines, seams, rows[unsure]))
            probabilities[unsure] = self.trees(seams.features[rows[unsure]])
        return probabilities
