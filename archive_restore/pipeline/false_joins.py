"""After the rounds: measure the false joins with decoys, and take back the joins that are too doubtful."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.assembly.correction import Correction, fit_correction
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.materials.registry import MATERIAL_BY_CODE
from archive_restore.pipeline.rounds import Rounds
from archive_restore.results.confirmation import Confirmation, count_false
from archive_restore.results.join_store import CarriedJoins
from archive_restore.results.run_state import NO_REVERSE_SIDE
from archive_restore.results.vetting import (
    Corrections,
    describe_bridges,
    needs_decoys,
    parts_left,
    vet,
    vetted_materials,
)
from archive_restore.stages.decoys import TRIED_SEAM, DecoyTrial
from archive_restore.stages.index import IndexedLevel
from archive_restore.stages.merge_joins import Revision, confirm_joins

MOST_DECOYS = 1000  # at each level. They have some hundreds of likely seams, where false joins are at all common


class Vetted(NamedTuple):
    confirmation: Confirmation
    revision: Revision
    taken_apart: np.ndarray  # by fragment: whether its assembly lost a join
    metadata: dict[str, Any]


def _in_doubt(rounds: Rounds, level: IndexedLevel, on_loop: np.ndarray) -> np.ndarray:
    """The numbers of the pieces that no loop holds, one side of each. Ids are hashes, so the first are a sample."""
    embedded = level.embedded
    eligible = embedded.described & embedded.level.leads & ~on_loop
    numbers = np.flatnonzero(eligible)
    backs = rounds.state.reverse_sides[numbers]
    return numbers[(backs == NO_REVERSE_SIDE) | (backs > numbers) | ~eligible[backs]]


def measure_correction(rounds: Rounds, levels: Sequence[IndexedLevel], on_loop: np.ndarray) -> Correction:
    """From the `levels` of one material. The edges that loops have closed are not searched."""
    state = rounds.state
    tables = [np.empty(0, TRIED_SEAM)]
    decoys = 0
    is_complete = True
    for level in levels:
        in_doubt = _in_doubt(rounds, level, on_loop)
        sample = in_doubt[:MOST_DECOYS]
        if not len(sample):
            continue
        free = np.where(on_loop, state.placed["free"][:, level.embedded.level.scale.number], ALL_FREE)
        trial = DecoyTrial(rounds.archive, rounds.workers, rounds.scans, level, state, rounds.settings)
        tables.append(trial.seams(sample, free))
        decoys += len(sample)
        is_complete &= len(sample) == len(in_doubt)
    seams = np.concatenate(tables)
    return fit_correction(seams["probability"], seams["is_decoy"], decoys, is_complete) if decoys else Correction()


def _corrections(
    rounds: Rounds, levels: Sequence[IndexedLevel], confirmation: Confirmation, is_new: np.ndarray, last: Corrections
) -> Corrections:
    """Where nothing calls for decoys, a material keeps its `last` correction unless all of it was solved again."""
    placed = rounds.state.placed
    holds = confirmation.holds
    untouched = np.unique(placed["material"][~rounds.changed]).tolist()
    corrections = {code: last[code] for code in untouched if code in last}
    bridges = describe_bridges(confirmation, is_new, placed)
    for code in vetted_materials(bridges):
        if needs_decoys(bridges, code, confirmed_joins=holds["joins"][placed["material"] == code].sum()):
            own_levels = [level for level in levels if level.embedded.level.scale.material.code == code]
            corrections[code] = measure_correction(rounds, own_levels, holds["on_loop"])
    return corrections


def vet_joins(
    rounds: Rounds, levels: Sequence[IndexedLevel], carried: CarriedJoins | None, last: Corrections
) -> Vetted:
    """Changes the rounds' state. The fragments that come loose have their candidates listed once more."""
    state = rounds.state
    as_made, is_new = confirm_joins(rounds.archive.segments, rounds.workers.executor, carried, rounds.solved, state)
    corrections = _corrections(rounds, levels, as_made, is_new, last)
    vetted = vet(as_made, is_new, state.placed, corrections, rounds.settings.assembly)

    taken_apart = np.zeros(len(state.placed), bool)
    if not vetted.bridges["used"].all():
        taken_apart = state.split(parts_left(vetted, state.placed))
        for level in levels:
            rounds.list_candidates(level.embedded, level.search_index, taken_apart)

    metadata = {
        "corrections": {MATERIAL_BY_CODE[code].name: correction._asdict() for code, correction in corrections.items()},
        "false_joins": count_false(vetted, state.placed)._asdict(),
    }
    return Vetted(vetted, Revision(vetted.bridges[is_new], corrections), taken_apart, metadata)
