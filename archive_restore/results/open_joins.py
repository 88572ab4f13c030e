"""Which of a result's joins stand firm when new evidence touches their assembly, and which are open to a rival."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from archive_restore.clustering.labelling import component_labels, without_gaps
from archive_restore.clustering.loops import on_loops
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.carry_over import Breakage
from archive_restore.results.confirmation import piece_joins
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import LocatedPairs, among

LEAST_FIRM = 0.98  # the probability of a join that needs nobody's look


class Reopening(IntEnum):
    """What becomes of an assembly's joins. A locked one always stays."""

    NONE = 0
    OPEN_JOINS = 1  # it falls into its firm cores
    ALL_JOINS = 2


def _stand_firm(used: LocatedPairs, placed: np.ndarray) -> np.ndarray:
    """A join does if it is sure, and a loop of sure joins confirms it."""
    firm = (used.rows["probability"] >= LEAST_FIRM) | used.rows["locked"]
    if firm.any():
        pieces = piece_joins(used.where(firm), placed)
        firm[firm] = on_loops(len(placed), pieces.a, pieces.b)[pieces.of_row]
    return firm


def reopen_joins(used: LocatedPairs, placed: np.ndarray, reopening: np.ndarray) -> Breakage:
    """What is left of some whole assemblies, which the `used` joins hold together. `reopening` is by fragment."""
    piece_of = without_gaps(np.minimum(placed["id"], placed["reverse_side"]))
    pairs = pair_keys(piece_of[used.a], piece_of[used.b])
    stays = np.isin(pairs, pairs[used.rows["locked"]])  # a lock holds on both sides
    in_part = reopening[used.a] == Reopening.OPEN_JOINS
    stays[in_part] |= _stand_firm(used.where(in_part), placed)
    parts = component_labels(len(placed), used.a[stays], used.b[stays])

    assembly_of = without_gaps(placed["assembly"])
    parted = parts[used.a] != parts[used.b]
    has_split = np.isin(assembly_of, assembly_of[used.a[parted]])
    return Breakage(parts, has_split | (reopening == Reopening.ALL_JOINS))


def reopen_stored(stored: StoredJoins, placed: np.ndarray, parts: np.ndarray, reopening: np.ndarray) -> Breakage:
    """A task: `reopen_joins` for the stored joins that lie within the `parts` that withdrawals and verdicts left."""
    used = among(stored.used(), placed["id"])
    return reopen_joins(used.where(parts[used.a] == parts[used.b]), placed, reopening)
