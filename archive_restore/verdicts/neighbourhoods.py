"""What is solved again for a verdict: the assemblies of its two pieces, on both sides, and their likely neighbours."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from archive_restore.clustering.labelling import component_labels, without_gaps
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.joins import among

LEAST_CANDIDATE = 0.01  # a neighbour this likely is solved along with an assembly


def ends_of(pairs: np.ndarray) -> np.ndarray:
    return np.concatenate([pairs["a"], pairs["b"]])


class Neighbourhoods:
    """In one result. Fragments go by their places in its placements."""

    def __init__(self, placed: np.ndarray, joins_touching: Callable[[np.ndarray], np.ndarray]) -> None:
        """`joins_touching` gives the result's rows for some ids."""
        self._ids = np.ascontiguousarray(placed["id"])
        self._joins_touching = joins_touching
        assembly_of = without_gaps(placed["assembly"])
        two_sided = np.flatnonzero(placed["reverse_side"] != self._ids)
        reverse_sides, _ = find_ids(self._ids, placed["reverse_side"][two_sided])
        self._sheets = component_labels(len(placed), assembly_of[two_sided], assembly_of[reverse_sides])[assembly_of]

    def joins_near(self, concerned: np.ndarray) -> np.ndarray:
        """All that touch the assemblies of the `concerned` pairs, used or not."""
        core = np.isin(self._sheets, self._sheets[ends_of(concerned)])
        return self._joins_touching(self._ids[core])

    def labels(self, concerned: np.ndarray, also_linked: np.ndarray | None = None) -> np.ndarray:
        """For each fragment. Neighbourhoods of `concerned` pairs that share an assembly have one label."""
        near = among(self.joins_near(concerned), self._ids)
        likely = near.where(near.rows["probability"] >= LEAST_CANDIDATE)
        links = concerned if also_linked is None else np.concatenate([concerned, also_linked])
        a = self._sheets[np.concatenate([links["a"], likely.a])]
        b = self._sheets[np.concatenate([links["b"], likely.b])]
        return component_labels(len(self._sheets), a, b)[self._sheets]

    def around(self, concerned: np.ndarray) -> list[np.ndarray]:
        """The members of each neighbourhood. No two have any in common."""
        labels = self.labels(concerned)
        return [np.flatnonzero(labels == label) for label in np.unique(labels[concerned["a"]])]
