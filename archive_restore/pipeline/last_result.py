"""What a run starts from: the last result, less what withdrawals, verdicts and new evidence take apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import Entry
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.results.carry_over import (
    broken_further,
    carry_over,
    no_breakage,
    still_hold,
    what_remains,
)
from archive_restore.results.join_store import CarriedJoins, StoredJoins
from archive_restore.results.open_joins import reopen_stored
from archive_restore.results.run_plan import RunPlan
from archive_restore.results.run_state import State
from archive_restore.results.stored_result import (
    LAYOUT,
    amended_placements,
    last_joins,
    last_metadata,
    last_placements,
)
from archive_restore.results.verdicts_in_force import verdicts_on
from archive_restore.runtime.workers import Workers
from archive_restore.stages.index import IndexedLevel
from archive_restore.stages.reopen import choose_reopening
from archive_restore.verdicts.overturning import overturn_stored, rulings_on_joins


class LastResult(NamedTuple):
    """As it was when this run began. It is empty before the first run."""

    layout: Entry | None
    metadata: dict[str, Any]
    placed: np.ndarray
    carried: np.ndarray  # those of `placed` that this run would have treated alike
    joins: StoredJoins | None  # None if nothing is carried
    amended_ids: np.ndarray  # of the fragments that verdicts had solved again, with no search

    @property
    def next_run(self) -> int:
        return self.metadata.get("run", 0) + 1

    def was_run_on(self, inputs: str) -> bool:
        """Whatever verdicts have made of it since."""
        return self.layout is not None and self.layout.metadata["inputs"] == inputs

    def under(self, plan: RunPlan) -> LastResult:
        """With only so much carried as this plan would have treated alike."""
        carried = self.carried[plan.continues(self.metadata, self.carried["material"])]
        return self._replace(carried=carried, joins=self.joins if len(carried) else None)


class Carried(NamedTuple):
    """What a run starts from. The masks are by fragment."""

    state: State
    joins: CarriedJoins | None
    unsettled: np.ndarray  # to be worked on
    reopened: np.ndarray  # those of them whose assembly was sound, and is solved again for the sake of new evidence


def read_last_result(archive: Archive, plan: RunPlan) -> LastResult:
    metadata = last_metadata(archive)
    placed = last_placements(archive)
    joins = last_joins(archive) if len(placed) else None
    amended_ids = amended_placements(archive)["id"]
    return LastResult(archive.entries.get(LAYOUT), metadata, placed, placed, joins, amended_ids).under(plan)


def carry_last_result(
    loaded: LoadedArchive,
    workers: Workers,
    loose: State,
    levels: Sequence[IndexedLevel],
    last: LastResult,
    log: VerdictLog,
) -> Carried:
    """Withdrawals and verdicts break the last result's assemblies first. Then new evidence reopens some.

    What is left is put into `loose`, which becomes the run's state.
    """
    count = len(loose.placed)
    if not last.joins:
        return Carried(loose, None, unsettled=np.ones(count, bool), reopened=np.zeros(count, bool))

    kept = still_hold(loose, last.carried)
    breakage = no_breakage(len(last.carried))
    if log.batches or not kept.all():
        in_force = verdicts_on(loaded.inventory, last.carried, log)
        rulings = rulings_on_joins(in_force.binding, in_force.poses)
        breakage = workers.call(overturn_stored, last.joins, last.carried, kept, rulings)
    remains = what_remains(loose, last.carried, breakage)
    regrouped = replace(loose, assembly_of=remains.assembly_of)

    new = ~np.isin(loose.placed["id"], last.carried["id"][kept])
    changed_materials = np.union1d(loose.placed["material"][new], last.carried["material"][~kept])
    reopening = choose_reopening(
        loaded.archive, workers, levels, regrouped, new, changed_materials, loaded.plan.settings
    )
    reopening = reopening[~new]  # by the placements that are kept
    if reopening.any():
        places = np.flatnonzero(kept)[reopening > 0]
        arguments = last.joins, last.carried[places], breakage.parts[places], reopening[reopening > 0]
        breakage = broken_further(breakage, places, workers.call(reopen_stored, *arguments))

    amended = np.isin(loose.placed["id"], last.amended_ids)
    broken = remains.unsettled | amended
    unsettled = carry_over(loose, last.carried, breakage) | amended
    joins = CarriedJoins(last.joins, last.carried["id"][kept], breakage.parts[kept])
    return Carried(loose, joins, unsettled, reopened=unsettled & ~broken)
