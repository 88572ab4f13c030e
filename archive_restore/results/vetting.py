"""Which of the joins that no loop confirms are kept. The rest become questions.

The rounds also make doubtful joins, since those are what loops grow from. This comes after them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from archive_restore.assembly.correction import Correction
from archive_restore.clustering.labelling import component_labels
from archive_restore.clustering.loops import on_loops
from archive_restore.materials.registry import MATERIAL_BY_CODE, material_named
from archive_restore.results.confirmation import Confirmation, FalseJoins, piece_joins
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.joins import among
from archive_restore.settings import AssemblySettings

Corrections = Mapping[int, Correction]  # by the material's code

# While no more of a material's joins than this hang from loops unconfirmed, they are too few to be worth any decoys.
UNMEASURED_SHARE = 0.05
SURE_DOUBT_FACTOR = 2  # times the share allowed: a join with no more doubt is sure, and stays whatever the others are
FALSE_SEAMS_FOR_A_LOOP = 1 / 3  # few false seams touch two pieces at once


class Bridges(NamedTuple):
    """The joins between pieces that no loop confirms. The arrays are by join."""

    a: np.ndarray  # as in `PieceJoins`
    b: np.ndarray
    doubts: np.ndarray
    materials: np.ndarray
    is_open: np.ndarray  # whether it is to be decided now: it is new, and not locked
    has_a_loop: np.ndarray  # whether its assembly has one
    of_row: np.ndarray  # the join that each of the rows shows


def stored_corrections(metadata: dict[str, Any]) -> dict[int, Correction]:
    stored = metadata.get("corrections", {})
    return {material_named(name).code: Correction(**fields) for name, fields in stored.items()}


def decoys_tried(metadata: dict[str, Any]) -> int:
    return sum(correction.decoys for correction in stored_corrections(metadata).values())


def _materials_of(joins: np.ndarray, placed: np.ndarray) -> np.ndarray:
    return placed["material"][find_ids(placed["id"], joins["a"])[0]]


def with_lowered_candidates(joins: np.ndarray, placed: np.ndarray, corrections: Corrections) -> np.ndarray:
    """A copy of rows that an assembler has just reported, in which the unused ones are corrected."""
    joins = joins.copy()
    materials = _materials_of(joins, placed)
    for code, correction in corrections.items():
        rows = ~joins["used"] & (materials == code)
        joins["probability"][rows] = correction.lowered(joins["probability"][rows])
    return joins


def parts_left(confirmation: Confirmation, placed: np.ndarray) -> np.ndarray:
    """Labels the pieces that still hold together, on both their sides."""
    cores, _ = find_ids(placed["id"], confirmation.holds["core"])
    kept = among(confirmation.bridges[confirmation.bridges["used"]], placed["id"])
    return component_labels(len(placed), cores[kept.a], cores[kept.b])[cores]


def describe_bridges(confirmation: Confirmation, is_new: np.ndarray, placed: np.ndarray) -> Bridges:
    """`is_new` is by row. An older one was decided when it was made."""
    rows = confirmation.bridges
    pieces = piece_joins(among(rows, placed["id"]), placed)
    is_decided = np.bincount(pieces.of_row, ~is_new | rows["locked"], len(pieces.a)) > 0
    assemblies = parts_left(confirmation, placed)
    has_a_loop = np.isin(assemblies[pieces.a], assemblies[confirmation.holds["on_loop"]])
    materials = placed["material"][pieces.a]
    return Bridges(pieces.a, pieces.b, pieces.doubts, materials, ~is_decided, has_a_loop, pieces.of_row)


def vetted_materials(bridges: Bridges) -> list[int]:
    """The codes of those that have a bridge to decide. A material with no fair decoys keeps all its joins."""
    codes = np.unique(bridges.materials[bridges.is_open]).tolist()
    return [code for code in codes if MATERIAL_BY_CODE[code].rules.has_fair_decoys]


def needs_decoys(bridges: Bridges, code: int, confirmed_joins: int) -> bool:
    due = bridges.is_open & (bridges.materials == code)
    return bool((due & ~bridges.has_a_loop).any() or due.sum() > UNMEASURED_SHARE * confirmed_joins)


def affordable(doubts: np.ndarray, settled: FalseJoins, false_share: float) -> np.ndarray:
    """The surest of some joins: as many as keep the expected share of false ones, with those `settled`, in bounds."""
    order = np.argsort(doubts, kind="stable")
    expected_false = settled.expected + np.cumsum(doubts[order])
    joins = settled.among + np.arange(1, len(order) + 1)
    most_doubt = doubts[order][expected_false <= false_share * joins].max(initial=SURE_DOUBT_FACTOR * false_share)
    return doubts <= most_doubt


def _kept(bridges: Bridges, code: int, holds: np.ndarray, settings: AssemblySettings) -> np.ndarray:
    """Of one material's open bridges, by number. `holds` are those of its fragments.

    One whose assembly has a loop is counted with the confirmed joins. The others must meet the bound among
    themselves, or any well-restored archive would have room for a few false pairs.
    """
    own = bridges.materials == code
    is_likely = 1 - bridges.doubts >= settings.thresholds[-1]
    kept = []
    for has_a_loop, counted_holds in ((True, holds), (False, holds[:0])):
        alike = own & (bridges.has_a_loop == has_a_loop)
        decided = bridges.doubts[alike & ~bridges.is_open]
        expected = counted_holds["expected_false"].sum(dtype=float) + decided.sum()
        settled = FalseJoins(expected, counted_holds["joins"].sum() + len(decided))
        due = np.flatnonzero(alike & bridges.is_open & is_likely)
        kept.append(due[affordable(bridges.doubts[due], settled, settings.false_share)])
    return np.concatenate(kept)


def _on_loops_above_decoys(bridges: Bridges, cores: np.ndarray, correction: Correction, allowed: float) -> np.ndarray:
    """By number. A doubtful decision's own loop does confirm it, where it is likelier than every decoy's seam.

    It must be well above them unless the confirmed joins are so many that one false join is `allowed`.
    """
    most_false_seams = min(max(allowed, FALSE_SEAMS_FOR_A_LOOP), 1)
    above = np.flatnonzero(correction.false_seams_above(1 - bridges.doubts) < most_false_seams)
    held = np.flatnonzero(cores != np.arange(len(cores)))
    a = np.concatenate([bridges.a[above], held])
    b = np.concatenate([bridges.b[above], cores[held]])
    return above[on_loops(len(cores), a, b)[: len(above)]]


def vet(
    confirmation: Confirmation,
    is_new: np.ndarray,
    placed: np.ndarray,
    corrections: Corrections,
    settings: AssemblySettings,
) -> Confirmation:
    """With the new bridges' probabilities corrected, and those that are too doubtful no longer `used`."""
    vetted = confirmation._replace(bridges=confirmation.bridges.copy())
    rows = vetted.bridges
    as_made = describe_bridges(confirmation, is_new, placed)
    cores, _ = find_ids(placed["id"], confirmation.holds["core"])
    for code in vetted_materials(as_made):
        due = (as_made.is_open & (as_made.materials == code))[as_made.of_row]
        correction = corrections.get(code, Correction())
        rows["probability"][due] = correction.of_joins(rows["probability"][due])
        holds = confirmation.holds[placed["material"] == code]
        corrected = as_made._replace(doubts=piece_joins(among(rows, placed["id"]), placed).doubts)
        looped = _on_loops_above_decoys(as_made, cores, correction, allowed=settings.false_share * holds["joins"].sum())
        kept = np.union1d(_kept(corrected, code, holds, settings), looped)
        rows["used"][due] = np.isin(as_made.of_row[due], kept)

    parts = parts_left(vetted, placed)
    rows["used"] = (parts[as_made.a] == parts[as_made.b])[as_made.of_row]  # the others may still hold a pair
    return vetted
