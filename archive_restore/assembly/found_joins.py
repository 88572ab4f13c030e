"""What every assembler is given, and what it hands back. Fragments are numbered within their cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr, softmax

from archive_restore.matching.constraints import CONSTRAINT, among_constraints
from archive_restore.matching.fitting import SEED
from archive_restore.models.trees import REASONS
from archive_restore.retrieval.votes import places_in_runs

LEAST_REPORTED = 0.01
LOOSE_QUOTA = 5  # candidates kept for a piece that lacks a place, however unlikely: a reviewer may know better
UNKNOWN_MM_PER_PX = 0.7  # at the working scale, as for pieces about the size of a palm

FOUND = np.dtype(
    [
        *((name, SEED[name]) for name in ("a", "b", "rotation", "translation", "place", "votes")),
        ("probability", "f4"),
        ("used", "?"),
        ("locked", "?"),
        ("reasons", "i2", REASONS),
        ("ribbon_error", "f4"),
        ("margins", "f2", 2),
        ("entropies", "f2", 2),
    ]
)


@dataclass(frozen=True)
class FragmentBatch:
    """The described fragments of one cluster, all of one material and none without nodes."""

    material: str
    nodes: Sequence[np.ndarray]
    details: Sequence[np.ndarray]
    reverse_sides: np.ndarray
    mirrors: np.ndarray
    population: int  # fragments of this material in the whole archive: among few, a fair match is likelier true
    mm_per_px: float = UNKNOWN_MM_PER_PX
    constraints: np.ndarray = field(default_factory=lambda: np.empty(0, CONSTRAINT))

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.nodes])

    def forbids(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return among_constraints(self.constraints[~self.constraints["right"]], a, b)


def found_joins(seeds: np.ndarray, probabilities: np.ndarray | float, **more: object) -> np.ndarray:
    found = np.zeros(len(seeds), FOUND)
    found["probability"], found["ribbon_error"] = probabilities, np.nan
    for name, values in {
        **{n: seeds[n] for n in ("a", "b", "rotation", "translation", "place", "votes")},
        **more,
    }.items():
        found[name] = values
    return found


def contest(scores: np.ndarray, rivals: np.ndarray, temperature: float) -> dict[str, np.ndarray]:
    """`margins` and `entropies`, from the seams' scores and those of their rivals: (seams, 2, rivals)."""
    everyone = np.concatenate([np.broadcast_to(scores[:, None, None], (len(scores), 2, 1)), rivals], axis=2)
    margins = np.clip(scores[:, None] - rivals.max(2), -999, 999)
    return {"margins": margins, "entropies": entr(softmax(everyone / temperature, axis=2)).sum(2)}


def worth_reporting(seeds: np.ndarray, probabilities: np.ndarray, least: float, quotas: np.ndarray) -> np.ndarray:
    """The rows of the open seams that are likely at all, or among a fragment's best so many; the likeliest first."""
    order = np.argsort(-probabilities, kind="stable")
    ends, reported = np.stack([seeds["a"][order], seeds["b"][order]], axis=1).ravel(), probabilities[order] >= least
    by_end = np.argsort(ends, kind="stable")
    reported[by_end[places_in_runs(ends[by_end]) < quotas[ends[by_end]]] // 2] = True
    return order[reported]
